"""The legacy calls themselves: their signatures, and the record of each execution."""

import ast

from migrate.analysis import containers, switch_effects, syntax
from migrate.analysis.heap import Value
from migrate.analysis.machine import SINGLE, Machine
from migrate.analysis.trace import GradientCall
from migrate.analysis.values import (
    ANY_TEXT,
    DATA,
    Arguments,
    External,
    Items,
    Kind,
    Module,
    Node,
    nodes_in,
    options,
    present,
)

_V1 = ("colocate_gradients_with_ops", "gate_gradients", "aggregation_method")
_LAST = ("stop_gradients", "unconnected_gradients")


def signatures(function: str, spelled: str) -> list[tuple[str, ...]]:
    """The parameter lists that the spelling may have. Plain `tf` may be either version."""
    if function == "keras":
        return [("loss", "variables")]
    first = ("ys", "xs", "grad_ys", "name") if function == "gradients" else ("ys", "xs", "name")
    v1 = (*first, *_V1, *(_LAST if function == "gradients" else ()))
    v2 = (*first, *_V1[1:], *_LAST) if function == "gradients" else ("ys", "xs", *_V1[1:], "name")
    version = spelled.rpartition(".compat.")[2][:2]
    if version == "v2" or spelled.endswith(("_v2", "V2")):
        return [v2]
    return [v1] if version == "v1" or ".python." in spelled else [v1, v2]


def _signature(function: str, spelled: str, arguments: Arguments) -> tuple[str, ...]:
    choices = signatures(function, spelled)
    if len(choices) == 1 or function != "gradients":
        return choices[0]
    # The seventh argument is an aggregation method in v1 and the tensors to stop at in v2.
    rest = arguments.positional[6:]
    stops_seventh = bool(nodes_in(rest[:1]))
    names_eighth = len(rest) == 2 and any(
        isinstance(value, External) or isinstance(getattr(value, "value", None), str)
        for value in options(rest[1])
    )
    return choices[1] if stops_seventh or names_eighth else choices[0]


def record(m: Machine, function: str, spelled: str, arguments: Arguments) -> Value:
    names = _signature(function, spelled, arguments)
    bound = dict(zip(names, arguments.positional, strict=False)) | arguments.keywords
    if arguments.more_keywords:
        bound[ANY_TEXT] = arguments.more_keywords
    ys, xs = (arguments.get(index, names[index]) or DATA for index in (0, 1))
    time = m.heap.tick()
    call = GradientCall(
        name=function,
        parameters=names,
        place=m.place,
        run=m.run,
        step=m.step,
        frame=m.frame,
        environment=m.environment,
        time=time,
        graph=m.default_graph.value,
        arguments=bound,
        evaluated=m.evaluated,
        targets=nodes_in([ys]),
        sources=nodes_in([xs]),
        variables_so_far=len(m.run.variables),
        is_direct=_is_direct(m),
    )
    switch_effects.note_differentiated(m, call.targets)
    m.run.calls.append(call)
    m.trace.calls.append(call)
    op = m.node(Kind.LIST, [ys, xs, *arguments.all()], label=function)
    op.gradient = call

    def result(_: Value) -> Node:
        node = m.one_of([op])
        node.kind, node.may_be_none, node.may_be = Kind.TENSOR, True, ()
        return node

    shapes = [
        Items((x,)) if isinstance(x, Node) and x.kind in SINGLE else containers.iterate(m, x)
        for x in present(xs)
    ]
    items = m.join(shapes)
    if isinstance(items, Items) and items.exact:
        return m.sequence(list, map(result, items.values))
    return m.box(list, Items((result(DATA),), exact=False))


def _is_direct(m: Machine) -> bool:
    """Whether the call's own text names the function, through imports and plain aliases."""
    parts = syntax.dotted(m.at.func) if isinstance(m.at, ast.Call) else None
    if not parts:
        return False
    scope = m.environment.scope_of(parts[0])
    functions = (frame.function for frame in m.frame.chain() if frame.environment.scope is scope)
    for function in functions:
        if function and parts[0] in {arg.arg for arg in syntax.parameters(function.node)}:
            return False
    values = present(scope.get(parts[0]))
    for name in parts[1:]:
        values = [option for value in values for option in present(_member(value, name))]
    return all(isinstance(value, External) for value in values)


def _member(value: Value, name: str) -> Value:
    if isinstance(value, External):
        return value
    return value.scope.get(name) if isinstance(value, Module) else DATA
