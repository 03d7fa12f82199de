"""Calling things: the project's functions and classes, and callbacks handed to other code."""

import ast
from collections.abc import Iterable
from functools import partial

from migrate.analysis import (
    arg_scopes,
    attributes,
    containers,
    frames,
    graph_state,
    opaque,
    stdlib,
    switch_effects,
    tf_calls,
    tf_control,
    tf_names,
    variables,
)
from migrate.analysis.heap import UNSET, Scope, Value
from migrate.analysis.machine import Machine, samples
from migrate.analysis.trace import Entered
from migrate.analysis.values import (
    CONTROL_FLOW,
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
    Kind,
    Method,
    Node,
    Session,
    Trait,
    Wrapped,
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
        return frames.call(m, callee, arg_scopes.for_function(m, callee, arguments), entered)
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
        for name in (base.name for base in bases if isinstance(base, External)):
            traits |= tf_names.traits_of(tf_names.canonical(name)) & CONTROL_FLOW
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
    if m.only_surveys and m.frame.entered is Entered.IMPORT:
        return []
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
