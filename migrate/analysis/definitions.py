"""def, lambda and class, with their decorators."""

import ast

from migrate.analysis import calls, expressions, statements, syntax, tf_names
from migrate.analysis.heap import Value
from migrate.analysis.machine import Machine
from migrate.analysis.trace import Entered, Environment
from migrate.analysis.values import (
    DATA,
    Arguments,
    Bound,
    Class,
    External,
    Function,
    Instance,
    Wrapped,
    present,
)

_EMPTY_BASES = ("builtins.object", "abc.", "typing.Generic", "typing.Protocol")


def function(m: Machine, node: syntax.Callable) -> Function:
    spec = node.args
    ordered = [*spec.posonlyargs, *spec.args]
    pairs = [
        *zip(ordered[len(ordered) - len(spec.defaults) :], spec.defaults, strict=True),
        *zip(spec.kwonlyargs, spec.kw_defaults, strict=True),
    ]
    defaults = {arg.arg: expressions.evaluate(m, default) for arg, default in pairs if default}
    closure = m.environment
    owner = closure.defines
    if owner and closure.parent:  # a method does not see the names of its class body
        closure = closure.parent
    for environment in closure.chain():
        environment.captured = True
    made = Function(node, closure, defaults, m.scope(), owner)
    if closure.local is not None:
        m.nested_functions.append(made)
    return made


def run_def(m: Machine, node: syntax.Definition) -> None:
    decorators = [expressions.evaluate(m, decorator) for decorator in node.decorator_list]
    m.environment.module.made[node] = _decorate(m, function(m, node), node, decorators)
    statements.bind(m, node.name, m.environment.module.made[node])


def run_class(m: Machine, node: ast.ClassDef) -> None:
    decorators = [expressions.evaluate(m, decorator) for decorator in node.decorator_list]
    bases = [option for base in node.bases for option in present(expressions.evaluate(m, base))]
    outer = m.environment
    cls = Class(node, outer.source, m.scope())
    # Keeping each class's last place is Python's order for all but contrived hierarchies.
    inherited = [c for base in bases if isinstance(base, Class) for c in base.lineage]
    cls.lineage = (cls, *reversed(dict.fromkeys(reversed(inherited))))
    cls.outside_bases = tuple(base for base in bases if not _adds_nothing(base))
    m.environment = Environment(cls.scope, outer.module, outer, defines=cls)
    statements.run_block(m, node.body)
    m.environment = outer
    for keyword in node.keywords:
        meta = expressions.evaluate(m, keyword.value)
        for ancestor in meta.lineage if isinstance(meta, Class) else ():
            if isinstance(hook := ancestor.scope.get("__call__"), Function):
                m.store(cls.scope.slot("__new__"), hook, certain=False)  # it has the same powers
    for base in cls.lineage[1:]:
        base.subclasses.append(cls)
    hooks = (base.scope.get("__init_subclass__") for base in cls.lineage[1:])
    for hook in [hook for hook in hooks if isinstance(hook, Function)][:1]:
        calls.call(m, hook, Arguments([cls], more_keywords=DATA), Entered.INDIRECTLY)
    m.environment.module.made[node] = cls
    statements.bind(m, node.name, _decorate(m, cls, node, decorators))


def _adds_nothing(base: Value) -> bool:
    return isinstance(base, Class) or (
        isinstance(base, External) and base.name.startswith(_EMPTY_BASES)
    )


def _decorate(
    m: Machine, value: Value, node: syntax.Definition | ast.ClassDef, decorators: list[Value]
) -> Value:
    for at, decorator in reversed(list(zip(node.decorator_list, decorators, strict=True))):
        m.at = at
        if isinstance(value, Function) and "RegisterGradient" in syntax.text(at):
            m.run.gradient_functions.append(value)
        if all(map(_is_understood, present(decorator))):
            decorated = calls.call(m, decorator, Arguments([value]), Entered.INDIRECTLY)
            if present(decorated) and all(map(_is_understood, present(decorated))):
                value = decorated
                continue
        if not isinstance(value, Class) and not _is_marker(at):
            value = Wrapped("decorated", value)
    return value


def _is_understood(decorator: Value) -> bool:
    if isinstance(decorator, External):
        known = tf_names.is_tensorflow(decorator.name) or tf_names.is_data_package(decorator.name)
        return known and decorator.name.rpartition(".")[2] in _WRAPPERS
    return isinstance(decorator, (Wrapped, Class, Instance, Function, Bound))


def _is_marker(decorator: ast.expr) -> bool:
    """Decorators that hand the function back, or one that calls it once with all it is given."""
    spelled = syntax.text(decorator)
    return any(word in spelled for word in _MARKERS)


_MARKERS = ("abstractmethod", "_export", "pytest.mark", "add_arg_scope", "gin.configurable")
_WRAPPERS = {
    *("staticmethod", "classmethod", "property", "lru_cache", "cache", "cached_property"),
    *("contextmanager", "singledispatch", "function", "defun", "custom_gradient"),
}
