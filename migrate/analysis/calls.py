"""Calling things: the project's functions and classes, and callbacks handed to other code."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import partial

from migrate.analysis import (
    attributes,
    containers,
    expressions,
    graph_state,
    leaks,
    opaque,
    repeats,
    skimming,
    statements,
    stdlib,
    switch_effects,
    syntax,
    tf_calls,
    tf_control,
    tf_names,
    variables,
)
from migrate.analysis.heap import UNSET, Scope, Value
from migrate.analysis.machine import Machine, samples
from migrate.analysis.trace import Entered, Environment, Frame
from migrate.analysis.values import (
    DATA,
    NONE,
    Arguments,
    Bound,
    Box,
    Class,
    Context,
    External,
    Function,
    Graph,
    Instance,
    Items,
    Kind,
    Method,
    Node,
    Session,
    Trait,
    Wrapped,
    is_data,
    leaves,
    nodes_in,
    options,
    present,
)

_HOOKS = ("__call__", "build", "call", "_build", "forward", "run")


def call(
    m: Machine, callee: Value, arguments: Arguments, entered: Entered = Entered.DIRECTLY
) -> Value:
    """Entered.DIRECTLY says that `arguments` are those of the call expression being run."""
    at, found = m.at, present(callee)
    if len(found) == 1:
        result = _call(m, found[0], arguments, entered)
    else:
        result = m.any_of([partial(_call, m, option, arguments, entered) for option in found])
    m.at = at
    return result


def _call(m: Machine, callee: Value, arguments: Arguments, entered: Entered) -> Value:
    if isinstance(callee, Function):
        return call_function(m, callee, arguments, entered)
    if isinstance(callee, Bound):
        return call(m, callee.function, arguments.after(callee.receiver), entered)
    if isinstance(callee, Class):
        return construct(m, callee, arguments, entered)
    if isinstance(callee, Instance) and (own := attributes.method(m, callee, "__call__")):
        return call(m, own, arguments, entered)
    if entered is Entered.DIRECTLY and isinstance(m.at, ast.Call):
        is_gradient = isinstance(callee, External) and tf_names.gradient_function(callee.name)
        m.trace.callees[m.at].add(m.at if is_gradient else None)
    if m.lens:
        return m.lens.call(m, callee, arguments, partial(_call_outside, m, callee, arguments))
    return _call_outside(m, callee, arguments)


def _call_outside(m: Machine, callee: Value, arguments: Arguments) -> Value:
    if isinstance(callee, Instance) and callee.base:
        return _call_layer(m, callee, callee.base, arguments)
    if isinstance(callee, Node):
        return opaque.call(m, callee, arguments)
    if isinstance(callee, Wrapped):
        own_result = stdlib.call_wrapped(m, callee, arguments)
        return own_result or tf_control.call_wrapped(m, callee, arguments)
    if isinstance(callee, Method):
        return _call_method(m, callee.receiver, callee.name, arguments)
    if not isinstance(callee, External):
        if nodes_in(arguments.all()):
            return call_unseen(m, "a callable that could not be traced", arguments)
        return stdlib.call_data(m, arguments)
    if tf_names.is_tensorflow(callee.name):
        return tf_calls.call(m, callee.name, arguments)
    if tf_names.is_data_package(callee.name):
        return stdlib.call(m, callee.name, arguments)
    return call_unseen(m, callee.name, arguments)


def _call_method(m: Machine, receiver: Value, name: str, arguments: Arguments) -> Value:
    if isinstance(receiver, Box):
        return containers.call_method(m, receiver, name, arguments)
    if isinstance(receiver, Node):
        return opaque.call_method(m, receiver, name, arguments)
    if name == "reuse_variables":
        m.run.keywords_seen.add("reuse")
    if isinstance(receiver, Context) and name.startswith("set_"):  # on a variable scope
        option = Arguments(keywords={name.removeprefix("set_"): arguments.get(0) or NONE})
        variables.note_options(m, option)
        m.escaped |= variables.scope_traits(option)
    if isinstance(receiver, Class) and name == "__subclasses__":
        return m.box(list, samples(receiver.subclasses))
    if isinstance(receiver, Session) and name == "as_default":
        return Context()
    if (known := graph_state.call_method(m, receiver, name, arguments)) is not None:
        m.graph_work += 1
        return known
    if isinstance(receiver, (Session, Graph, Context)):
        return DATA
    if name == "as_list" and receiver is DATA:  # a shape, whose gaps get filled with tensors
        return m.box(list, samples([DATA]))
    return stdlib.call_data_method(m, receiver, name, arguments)


def _call_layer(m: Machine, layer: Instance, base: Node, arguments: Arguments) -> Value:
    """An outside base class's __call__ runs the subclass's own methods."""
    if build := attributes.method(m, layer, "build"):
        built = layer.scope.slot("<built>")
        first = partial(call, m, build, Arguments([DATA]), Entered.INDIRECTLY)
        m.any_of([first if was is UNSET else lambda: NONE for was in options(built.value)])
        m.store(built, NONE)
    own = next(filter(None, (attributes.method(m, layer, hook) for hook in _HOOKS[2:])), None)
    if own is None:
        return opaque.call(m, base, arguments)
    result = call(m, own, arguments, Entered.INDIRECTLY)
    opaque.keep(m, base, reachable_nodes([layer, result]))
    return result


def special(m: Machine, instance: Instance, name: str, *given: Value) -> Value | None:
    """Call a method that an operator or a statement implies, if the class has it."""
    found = attributes.method(m, instance, name)
    return found and call(m, found, Arguments(list(given)), Entered.INDIRECTLY)


def construct(m: Machine, cls: Class, arguments: Arguments, entered: Entered) -> Value:
    instance = Instance(cls, m.scope(), is_open=entered is Entered.FROM_OUTSIDE)
    bases = [base for ancestor in cls.lineage for base in ancestor.outside_bases]
    if bases:
        traits = Trait.UNSEEN if any(map(_is_unseen, bases)) else Trait.WEIGHTS
        instance.base = m.node(Kind.OBJECT, traits=traits, label=cls.node.name)
        switch_effects.note_object(m, cls)
    if new := attributes.method(m, instance, "__new__"):
        m.lose([call(m, new, arguments, Entered.INDIRECTLY)])
        m.leaky.add(instance.scope)  # it may hand out one object again
    if initialise := attributes.method(m, instance, "__init__"):
        call(m, initialise, arguments, entered)
    else:
        attributes.fill_fields(m, instance, bases, arguments)
    return instance


def _is_unseen(base: Value) -> bool:
    if isinstance(base, External):
        return not (tf_names.is_tensorflow(base.name) or tf_names.is_data_package(base.name))
    return not (isinstance(base, Wrapped) and base.how == "namedtuple")


def call_function(m: Machine, function: Function, arguments: Arguments, entered: Entered) -> Value:
    node = function.node
    direct = m.at if entered is Entered.DIRECTLY and isinstance(m.at, ast.Call) else None
    if direct:
        m.trace.callees[direct].add(node)
    if m.run.skimmed and skimming.may_skip(m, function):
        return skimming.skip(m, function, arguments)
    run = partial(_run_function, m, function, entered, direct)
    return repeats.call(m, function, arguments, run)


def _run_function(
    m: Machine, function: Function, entered: Entered, direct: ast.Call | None, arguments: Arguments
) -> Value:
    node = function.node
    # A method or a decorator's wrapper may be on the stack again for another object.
    receiver = arguments.positional[0] if function.owner and arguments.positional else None
    activation = node, function.closure, getattr(receiver, "cls", None)
    is_recursive = activation in m.active
    if is_recursive and m.is_recursing:  # one level of recursion stands for all
        m.graph_work += 1
        given = reachable_nodes([*arguments.all(), function])
        m.lose(arguments.all())  # a deeper level may store them
        return m.node(Kind.UNKNOWN, given, may_be=arguments.all()) if given else DATA
    names = syntax.bindings(node)
    closure = function.closure
    mark = m.heap.mark()
    scope = m.scope()
    environment = Environment(scope, closure.module, closure, names.local, names.declared_global)
    _bind(m, function, arguments, environment, entered)
    frame = Frame(environment, function, m.frame, m.step, direct, entered, mark)
    frame.receiver = receiver
    m.trace.frames[node].append(frame)

    outer = m.frame, m.environment, m.loops, m.evaluated, m.is_recursing, m.at
    m.is_recursing |= is_recursive
    m.active.add(activation)
    m.frame, m.environment, m.loops = frame, environment, []
    if isinstance(node, ast.Lambda):
        frame.results.append(expressions.evaluate(m, node.body))
    else:
        statements.run_block(m, node.body)
        if m.live and not names.yields:
            frame.results.append(NONE)
        if frame.exits:
            m.resume(mark, frame.exits + ([m.heap.capture(mark)] if m.live else []))
    m.frame, m.environment, m.loops, m.evaluated, m.is_recursing, m.at = outer
    if not is_recursive:
        m.active.remove(activation)
    m.live = True
    if m.run.skimmed and skimming.is_cut_short(m, frame):
        m.heap.rewind(mark)
        return skimming.skip(m, function, arguments)
    if not environment.captured:
        m.heap.forget(mark, scope)
    if names.yields:
        generator = m.box(list, containers.lazily(m, samples(frame.results)))
        generator.view_of = leaks.contents(arguments.all())
        return generator
    if isinstance(receiver, Instance) and receiver.is_open and syntax.is_abstract(node):
        return opaque.call(m, m.foreign(f"self.{getattr(node, 'name', '')}"), arguments)
    return m.join(frame.results)


def _bind(
    m: Machine, function: Function, arguments: Arguments, into: Environment, entered: Entered
) -> None:
    spec = function.node.args
    ordered, named = syntax.parameter_names(function.node)
    bound = dict(zip(ordered, arguments.positional, strict=False))
    if arguments.keywords:
        bound |= {name: value for name, value in arguments.keywords.items() if name in named}
    is_spread = arguments.more or arguments.more_keywords
    for name in named:
        passed = bound.get(name)
        if is_spread and not passed:
            spread = [arguments.more_keywords, arguments.more if name in ordered else None]
            maybe = [containers.pick(m, Items((value,), False)) for value in spread if value]
            passed = m.join(maybe) if maybe else None
        if passed and entered is not Entered.FROM_OUTSIDE:
            m.trace.passed[function.node, name].add(_sort(passed))
        if name not in bound:
            default = [function.defaults[name]] if name in function.defaults else []
            bound[name] = m.join([*default, passed] if passed else default)
    if spec.vararg:
        extra = arguments.positional[len(ordered) :]
        items = samples([*extra, arguments.more]) if arguments.more else Items(tuple(extra))
        bound[spec.vararg.arg] = m.box(tuple, items)
    if spec.kwarg:
        rest = {name: value for name, value in arguments.keywords.items() if name not in named}
        bound[spec.kwarg.arg] = table = containers.mapping(m, named=rest)
        if arguments.more_keywords:
            containers.set_item(m, table, DATA, arguments.more_keywords)
        if entered is not Entered.FROM_OUTSIDE:
            m.trace.passed[function.node, spec.kwarg.arg].add(_sort(table))
    for name, value in bound.items():
        m.store(into.scope.slot(name), value)


def _sort(value: Value) -> str:
    if type(value) is Node:
        return "tensor" if value.kind is Kind.TENSOR else "other"
    found = present(value)
    if found and all(isinstance(option, Node) and option.kind is Kind.TENSOR for option in found):
        return "tensor"
    if found and all(is_data(leaf) for leaf in leaves(found)):
        return "data"
    return "other"


def is_own_callable(value: Value) -> bool:
    if isinstance(value, Wrapped):
        return any(map(is_own_callable, present(value.inner)))
    return isinstance(value, (Function, Bound)) or (
        isinstance(value, Instance) and value.base is not None
    )


def call_back(
    m: Machine, held: Iterable[Value], given: list[Value], entered: Entered
) -> list[Value]:
    """Run the project's functions among `held`, as other code may, on anything in `given`."""
    results = []
    for leaf in leaves(held):
        if isinstance(leaf, External) and tf_names.gradient_function(leaf.name):
            results.append(call(m, leaf, Arguments(more=m.join(given)), Entered.INDIRECTLY))
        if isinstance(leaf, Instance):
            if not any(attributes.method(m, leaf, hook) for hook in _HOOKS[:-1]):
                continue
        elif not is_own_callable(leaf):
            continue
        if any(frame.function is getattr(leaf, "function", leaf) for frame in m.frame.chain()):
            continue
        nodes = nodes_in(given)
        argument = m.node(Kind.UNKNOWN, may_be=nodes) if nodes else DATA
        if entered is Entered.FROM_OUTSIDE and nodes:
            argument = m.join([argument, m.foreign("what the callback is given")])
        results.append(call(m, leaf, Arguments(more=argument), entered))
    return results


def call_unseen(m: Machine, name: str, arguments: Arguments) -> Node:
    """Call code that is not in the project and is not known by name."""
    given = arguments.all()
    containers.blur(m, given)
    returned = call_back(m, given, given, Entered.FROM_OUTSIDE)
    inputs = [*reachable_nodes(given), *returned, *variables.made_by_layer(m, [name])]
    result = m.node(Kind.UNKNOWN, inputs, Trait.UNSEEN, [*given, *returned], name)
    result.callbacks = tuple(leaf for leaf in leaves(given) if is_own_callable(leaf))
    opaque.keep(m, result, [leaf for leaf in leaves(given) if isinstance(leaf, Instance)])
    return result


def run_main(m: Machine, arguments: Arguments) -> Value:
    """tf.app.run and absl's app.run."""
    main = arguments.get(0, "main") or m.environment.module.scope.get("main")
    call(m, main, Arguments([DATA]), Entered.INDIRECTLY)
    return NONE


def reachable_nodes(
    values: Iterable[Value], time: int | None = None, skipped: Iterable[Scope] = ()
) -> list[Node]:
    """The nodes in the values, in the objects among them, and in what their closures hold."""
    found: dict[Node, None] = {}
    seen = set(skipped)
    pending = list(values)
    while pending:
        batch, pending = pending, []
        for leaf in leaves(batch, time):
            scopes = []
            if isinstance(leaf, Node):
                found[leaf] = None
            elif isinstance(leaf, Instance):
                scopes = [leaf.scope]
            elif isinstance(leaf, Bound):
                pending += [leaf.function, leaf.receiver]
            elif isinstance(leaf, Function):
                scopes = [outer.scope for outer in leaf.closure.chain() if outer.local is not None]
            for scope in scopes:
                if scope not in seen:
                    seen.add(scope)
                    pending += [scope.get(name, time) for name in scope.slots]
    return list(found)
