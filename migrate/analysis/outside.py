"""Call a function as code that is not in sight may: with anything, at any time."""

import ast
from collections.abc import Container

from migrate.analysis import attributes, calls, containers, syntax
from migrate.analysis.heap import Scope, Value
from migrate.analysis.machine import Machine, samples
from migrate.analysis.trace import Entered
from migrate.analysis.values import (
    DATA,
    Arguments,
    Box,
    Class,
    Function,
    Instance,
    Kind,
    Module,
    Node,
    is_data,
    leaves,
    present,
)


def call(
    m: Machine,
    module: Module,
    cls: ast.ClassDef | None,
    function: syntax.Definition,
    reaching: Container[ast.AST],
) -> None:
    found = module.made.get(cls or function, DATA)  # a later definition may have taken the name
    if m.project.is_library(m.run.entry) or _takes_arguments(function, cls is not None):
        _forget_globals(m, module)
    callee: Value = found
    for option in present(found):
        if isinstance(option, Class):
            if not any(function in ancestor.node.body for ancestor in option.lineage):
                return
            instance = _instance(m, option, function)
            callee = DATA if function.name == "__init__" else _method(m, instance, function)
    results = []
    if callee is not DATA:
        arguments = _arguments(m, function, skip=int(cls is not None and not _is_static(function)))
        mark, collected = m.heap.mark(), len(m.run.collected)
        results.append(calls.call(m, callee, arguments, Entered.FROM_OUTSIDE))
        # What one call leaves behind, the next may build on.
        changed = m.heap.capture(mark).changes
        kept = [value for slot, value in changed.items() if slot.born < mark.time]
        leaves_tensors = any(isinstance(leaf, Node) for leaf in leaves(kept))
        leaves_tensors |= len(m.run.collected) > collected
        if m.run.has_unknown_inputs and leaves_tensors and not m.only_surveys:
            calls.call(m, callee, arguments, Entered.FROM_OUTSIDE)
    call_uncalled_closures(m, reaching, results)


def call_uncalled_closures(m: Machine, reaching: Container[ast.AST], results: list[Value]) -> None:
    escaped = set(leaves(results))
    for function in list({made.node: made for made in m.nested_functions}.values()):
        if function.node in reaching and (function in escaped or not m.trace.frames[function.node]):
            calls.call(m, function, _arguments(m, function.node, 0), Entered.FROM_OUTSIDE)


def _is_static(function: syntax.Definition) -> bool:
    return any(syntax.dotted(d) == ["staticmethod"] for d in function.decorator_list)


def _takes_arguments(function: syntax.Callable, is_method: bool) -> bool:
    return len(syntax.parameters(function)) > is_method


def _method(m: Machine, instance: Value, function: syntax.Definition) -> Value:
    """DATA if reading the attribute has run the function already, or if it is overridden."""
    before = len(m.trace.frames[function])
    found = attributes.get(m, instance, function.name)
    return found if len(m.trace.frames[function]) == before else DATA


def _instance(m: Machine, cls: Class, function: syntax.Definition) -> Value:
    is_test = any("Test" in ast.unparse(base) for c in cls.lineage for base in c.node.bases)
    constructors = (
        statement
        for ancestor in cls.lineage
        for statement in ancestor.node.body
        if isinstance(statement, ast.FunctionDef) and statement.name == "__init__"
    )
    constructor = next(constructors, None)
    has_callers = constructor is None or bool(m.trace.frames[constructor])
    known, start = len(m.trace.calls), m.heap.time
    arguments = _arguments(m, constructor, 1) if constructor else Arguments()
    entered = Entered.INDIRECTLY if is_test else Entered.FROM_OUTSIDE
    instance = calls.construct(m, cls, arguments, entered)
    assert isinstance(instance, Instance)
    if is_test:
        calls.special(m, instance, "setUp")
    elif function.name != "__init__":
        if has_callers:  # they decide about the calls that the constructor makes
            del m.trace.calls[known:]
        _forget_attributes(m, instance, cls, function, start)
    return instance


def _arguments(m: Machine, function: syntax.Callable, skip: int) -> Arguments:
    """Unknown values, of the sort that the callers in sight pass if they all agree."""
    spec = function.args
    ordered = [*spec.posonlyargs, *spec.args]
    defaults = dict(zip(reversed(ordered), reversed(spec.defaults), strict=False))
    defaults |= {a: d for a, d in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if d}
    has_callers = any(f.entered is not Entered.FROM_OUTSIDE for f in m.trace.frames[function])

    def unknown(arg: ast.arg) -> Value:
        sorts = m.trace.passed.get((function, arg.arg), set())
        default = getattr(defaults.get(arg), "value", None)
        is_setting = isinstance(default, (str, bool)) and "training" not in arg.arg
        if sorts == {"data"} or (
            not sorts and (is_setting or (has_callers and _is_number(default)))
        ):
            return DATA
        _expect_outside_state(m)
        return m.foreign(arg.arg, kind=Kind.TENSOR if sorts == {"tensor"} else Kind.UNKNOWN)

    arguments = Arguments(
        [unknown(arg) for arg in ordered[skip:]],
        {arg.arg: unknown(arg) for arg in spec.kwonlyargs},
        unknown(spec.vararg) if spec.vararg else None,
        unknown(spec.kwarg) if spec.kwarg else None,
    )
    for node in leaves(arguments.all()):
        if isinstance(node, Node):
            node.foreign_since = m.heap.time
    return arguments


def _is_number(value: object) -> bool:
    return isinstance(value, (int, float))


def _expect_outside_state(m: Machine) -> None:
    if not m.run.has_unknown_inputs:
        m.run.has_unknown_inputs = True
        earlier = m.foreign("the variables made before the call", kind=Kind.VARIABLE)
        earlier.trainable = True
        m.run.variables.append(earlier)
        m.run.keywords_seen.add("reuse")


def _forget_globals(m: Machine, module: Module) -> None:
    if module.source:
        index = module.source.index
        _forget(m, module.scope, index.rebound_globals - index.imports.keys(), "")


def _forget_attributes(
    m: Machine, instance: Instance, cls: Class, entry: syntax.Definition, start: int
) -> None:
    """Any method that the constructor did not run may have run since."""
    assigned = {
        name
        for ancestor in cls.lineage
        for method in ancestor.node.body
        if isinstance(method, ast.FunctionDef) and method is not entry
        if not any(frame.mark.time > start for frame in m.trace.frames[method][-1:])
        for name in syntax.assigned_attributes(method)
    }
    _forget(m, instance.scope, assigned, "self.")


def _forget(m: Machine, scope: Scope, names: Container[str], prefix: str) -> None:
    for name, slot in list(scope.slots.items()):
        value = slot.value
        if name in names and not isinstance(value, Function):
            if not is_data(value) or not present(value):
                m.store(slot, m.foreign(prefix + name), certain=False)
        elif isinstance(value, Box) and value.kind is not tuple and not value.items.values:
            # An empty container is there to be filled.
            if value.kind is dict:
                containers.set_item(m, value, DATA, m.foreign(prefix + name))
            else:
                m.store(value.slot, samples([m.foreign(prefix + name)]))
