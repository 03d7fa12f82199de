"""Functions that TensorFlow calls for the program: loop bodies, branches and tf.function."""

from collections.abc import Callable

from migrate.analysis import calls, containers, tf_names
from migrate.analysis.heap import Value
from migrate.analysis.machine import SINGLE, Machine, samples
from migrate.analysis.trace import Body, Entered
from migrate.analysis.values import (
    DATA,
    NONE,
    Arguments,
    Box,
    Const,
    Items,
    Kind,
    Node,
    Trait,
    Wrapped,
    leaves,
    nodes_in,
    options,
)


def map_leaves(m: Machine, value: Value, change: Callable[[Value], Value], depth: int = 6) -> Value:
    """The same structure around other leaves."""

    def visit(option: Value) -> Value:
        if not isinstance(option, Box) or not depth:
            return change(option)
        items = option.items
        changed = (map_leaves(m, item, change, depth - 1) for item in containers.sample(m, items))
        copy = m.box(option.kind, Items(tuple(changed), items.exact, items.keys))
        copy.fields = option.fields
        return copy

    return m.join([visit(option) for option in options(value)])


def flatten(m: Machine, value: Value) -> Value:
    def flat(option: Value) -> Items:
        if isinstance(option, Node) and option.kind not in SINGLE:
            return containers.iterate(m, option)
        if not isinstance(option, Box):
            return Items((option,))
        parts = [m.join(map(flat, options(item))) for item in option.items.values]
        joined = containers.concatenate(m, [part for part in parts if isinstance(part, Items)])
        return joined if option.items.exact and option.kind is not dict else samples(joined.values)

    return m.join([m.box(list, flat(option)) for option in options(value)])


def _through(m: Machine, value: Value, inputs: list[Value], traits: Trait, label: str) -> Value:
    """The structure of `value`, with new tensors that depend on it and on `inputs`."""

    def new_tensor(leaf: Value) -> Value:
        if leaf == NONE:
            return leaf
        known = not isinstance(leaf, (Node, Box)) or getattr(leaf, "kind", None) in SINGLE
        lent = leaf.traits & Trait.UPDATE if isinstance(leaf, Node) else traits
        kind = Kind.TENSOR if known else Kind.UNKNOWN
        return m.node(kind, [leaf, *inputs], traits | lent, label=label)

    return map_leaves(m, value, new_tensor)


def _carry(m: Machine, made: Value, *origins: Value) -> None:
    """Tie each tensor of a structure to what stands at the same place in the others."""
    rows = [box.items for box in (made, *origins) if isinstance(box, Box)]
    shapes = {(len(items.values), items.keys) if items.exact else None for items in rows}
    if len(rows) > len(origins) and len(shapes) == 1 and None not in shapes:
        for column in zip(*(items.values for items in rows), strict=True):
            _carry(m, *column)
    else:
        m.run.carried |= dict.fromkeys(nodes_in([made]), nodes_in(origins))


def call(m: Machine, name: str, last: str, arguments: Arguments) -> Value | None:
    if last == "map_structure":
        return _map_structure(m, arguments)
    if last not in tf_names.BODY_LOOPS | tf_names.BRANCHES:
        return None
    at, start, outer = m.at, m.heap.tick(), m.used_in_body
    used = m.used_in_body = []
    if last in tf_names.BRANCHES:
        result = _branch(m, last, arguments)
    else:
        result = _loop(m, last, arguments, tf_names.traits_of(name) | Trait.LOOP)
    m.used_in_body = outer
    if outer is not None:
        outer += used
    function = arguments.get(1, "body") if last == "while_loop" else arguments.get(0, "fn")
    given, outputs = nodes_in(arguments.all()), nodes_in([result])
    m.run.bodies.append(
        Body(last, at, m.frame, start, m.heap.tick(), function, given, used, outputs)
    )
    return result


def _branch(m: Machine, last: str, arguments: Arguments) -> Value:
    results = [
        calls.call(m, leaf, Arguments(), entered=Entered.BRANCH)
        for leaf in leaves(arguments.all())
        if not isinstance(leaf, (Node, Const)) or _may_be_callable(leaf, arguments)
    ]
    return _through(m, m.join(results), [], Trait.BRANCH, last)


def _loop(m: Machine, last: str, arguments: Arguments, traits: Trait) -> Value:
    position = {"while_loop": 5, "scan": 4}.get(last, 4)
    if (arguments.get(position, "back_prop") or Const(True)) != Const(True):
        traits |= Trait.NO_BACKPROP
    outer = m.ambient
    if last != "while_loop":
        m.ambient |= Trait.CACHED_BY_LOOP
    result, given, state = _run_body(m, last, arguments, traits)
    m.ambient = outer
    outputs = _through(m, result, [*given, result], traits, last)
    _carry(m, outputs, state)
    return outputs


def _may_be_callable(leaf: Value, arguments: Arguments) -> bool:
    is_condition = leaf in nodes_in([arguments.get(0, "pred", "branch_index") or NONE])
    return isinstance(leaf, Node) and leaf.kind not in SINGLE and not is_condition


def _run_body(
    m: Machine, last: str, arguments: Arguments, traits: Trait
) -> tuple[Value, list[Value], Value]:
    """TensorFlow traces a body once, on tensors that stand for every iteration's.

    Gives the body's result, the loop's inputs, and what the loop hands out in the end.
    """
    if last == "while_loop":
        start = arguments.get(2, "loop_vars") or DATA
        state = _through(m, start, [start], traits, last)
        items = containers.iterate(m, state)
        inside = Arguments(list(items.values))
        if not items.exact:
            inside = Arguments(more=containers.pick(m, items))
        calls.call(m, arguments.get(0, "cond") or DATA, inside, entered=Entered.LOOP_BODY)
        result = calls.call(m, arguments.get(1, "body") or DATA, inside, entered=Entered.LOOP_BODY)
        _carry(m, state, start, result)
        if len(items.values) < 2:  # whether the result is then wrapped depends on the version
            result = m.node(Kind.UNKNOWN, [result])
        return result, [start], state
    given = [arguments.get(1, "elems") or DATA]
    if last not in ("map_fn", "vectorized_map"):
        start = arguments.get(2, "initializer") or NONE
        given.insert(0, given[0] if start == NONE else start)
    inside = Arguments([_through(m, value, given, traits, last) for value in given])
    result = calls.call(m, arguments.get(0, "fn") or DATA, inside, entered=Entered.LOOP_BODY)
    _carry(m, inside.positional[-1], given[-1])
    if given[1:]:
        _carry(m, inside.positional[0], given[0], result)
    return result, given, inside.positional[0] if last.startswith("fold") else result


def _map_structure(m: Machine, arguments: Arguments) -> Value:
    function, *structures = [*arguments.positional, DATA][: max(2, len(arguments.positional))]
    others = [m.box(list, samples(leaves([other], keys=False))) for other in structures[1:]]

    def apply(leaf: Value) -> Value:
        is_nest = isinstance(leaf, Node) and leaf.kind not in SINGLE
        first = containers.get_item(m, leaf, DATA) if is_nest else leaf
        given = Arguments([first, *(containers.pick(m, other.items) for other in others)])
        given.more = arguments.more
        result = calls.call(m, function, given, entered=Entered.INDIRECTLY)
        return m.node(Kind.UNKNOWN, may_be=[result]) if is_nest else result

    return map_leaves(m, structures[0], apply)


def call_wrapped(m: Machine, wrapped: Wrapped, arguments: Arguments) -> Value:
    """Call a function under tf.function, Defun, custom_gradient or make_template."""
    if wrapped.how == "make_template":
        return calls.call(m, wrapped.inner, arguments, entered=Entered.INDIRECTLY)
    if wrapped.how == "custom_gradient":
        pair = calls.call(m, wrapped.inner, arguments, entered=Entered.INDIRECTLY)
        result, backward = containers.unpack(m, pair, 2)
        # What the backward function computes with is on the path of a second derivative.
        upstream = Arguments(more=m.node(Kind.TENSOR))
        slopes = calls.call(m, backward, upstream, entered=Entered.FUNCTION)
        return _through(m, result, [*arguments.all(), slopes], Trait(0), wrapped.how)
    traits = Trait.UNRECORDED if wrapped.how == "Defun" else Trait.FUNCTION

    def placeholder(leaf: Value) -> Value:
        if not isinstance(leaf, Node) or leaf.kind in (Kind.VARIABLE, Kind.OBJECT):
            return m.join([leaf, m.node(Kind.TENSOR)]) if leaf is DATA else leaf
        return m.node(leaf.kind, [leaf], traits, label=wrapped.how)

    inside = Arguments(
        [map_leaves(m, value, placeholder) for value in arguments.positional],
        {name: map_leaves(m, value, placeholder) for name, value in arguments.keywords.items()},
        arguments.more and map_leaves(m, arguments.more, placeholder),
        arguments.more_keywords and map_leaves(m, arguments.more_keywords, placeholder),
    )
    result = calls.call(m, wrapped.inner, inside, entered=Entered.FUNCTION)
    return _through(m, result, [], traits, wrapped.how)
