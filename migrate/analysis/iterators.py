"""The builtins and itertools functions that walk over containers."""

import ast

from migrate.analysis import calls, containers, leaks, loops, operators, syntax
from migrate.analysis.heap import Slot, Value
from migrate.analysis.machine import Machine, samples
from migrate.analysis.trace import Entered, GradientCall
from migrate.analysis.values import (
    DATA,
    NONE,
    Arguments,
    Box,
    Const,
    Function,
    Items,
    Lazy,
    present,
)

_REORDER = {"sorted", "iter", "cycle", "islice", "tqdm", "sample"}
_CHOOSE = {"next", "max", "min", "choice"}
_GIVE_A_VALUE = {*_CHOOSE, "sorted", "sample", "sum", "reduce"}
_ZIP = {"zip", "izip", "zip_longest", "izip_longest", "product", "enumerate"}


def call(m: Machine, last: str, arguments: Arguments) -> Value | None:
    result = _call(m, last, arguments)
    if isinstance(result, Box) and last not in _GIVE_A_VALUE:
        result.view_of = leaks.contents(arguments.all())
    return result


def _call(m: Machine, last: str, arguments: Arguments) -> Value | None:
    given = arguments.positional
    first = arguments.get(0) or DATA
    if last in _ZIP:
        return _inherit_laziness(m, _zip(m, last, arguments), given)
    if last == "reversed":
        items = containers.iterate(m, first)
        return m.box(list, Items(items.values[::-1], items.exact, token=items.token))
    if last in _REORDER or last == "filter":
        items = containers.iterate(m, given[-1] if last == "filter" and given else first)
        calls.call_back(m, arguments.all(), list(items.values), Entered.INDIRECTLY)
        reordered = m.box(
            list, samples(containers.sample(m, Items(items.values, False, token=items.token)))
        )
        return reordered if last == "sorted" else _inherit_laziness(m, reordered, given)
    if last in _CHOOSE:
        are_listed = last in ("max", "min") and len(given) > 1
        items = Items((DATA, *given)) if are_listed else containers.iterate(m, first)
        named = dict(arguments.keywords)
        calls.call_back(m, [named.pop("key", NONE)], list(items.values), Entered.INDIRECTLY)
        chosen = items.values if are_listed else [containers.pick(m, items), *given[1:]]
        return m.join([*chosen, *named.values()])
    if last in ("chain", "from_iterable"):
        spread = [arguments.more] if arguments.more else []
        if last == "from_iterable":
            given, spread = [], list(containers.iterate(m, first).values)
        items = containers.concatenate(m, [containers.iterate(m, v) for v in (*given, *spread)])
        chained = m.box(list, samples(items.values) if spread else items)
        return _inherit_laziness(m, chained, [*given, *spread])
    if last in ("map", "imap") and len(given) > 1:
        return _map(m, first, arguments)
    if last in ("sum", "reduce") and given:
        return _fold(m, last, arguments)
    return None


def _lazy_inputs(given: list[Value]) -> list[Lazy]:
    boxes = (option for value in given for option in present(value) if isinstance(option, Box))
    return [box.lazy for box in boxes if box.lazy]


def pending_calls(given: list[Value]) -> list[GradientCall]:
    return [call for lazy in _lazy_inputs(given) for call in lazy.calls]


def _inherit_laziness(m: Machine, box: Box, given: list[Value]) -> Box:
    return containers.defer(m, box, pending_calls(given)) if _lazy_inputs(given) else box


def _zip(m: Machine, last: str, arguments: Arguments) -> Box:
    given = arguments.positional[:1] if last == "enumerate" else arguments.positional
    columns = [containers.iterate(m, value) for value in given]
    if arguments.more:
        rows = containers.iterate(m, arguments.more)
        column = samples([*(containers.pick(m, items) for items in (*columns, rows, rows))])
        return m.box(list, samples([m.box(tuple, column)]))
    if filler := arguments.keywords.get("fillvalue"):
        columns = [samples([*items.values, filler]) for items in columns]
    if last == "enumerate" and columns:
        counts = tuple(map(Const, range(len(columns[0].values))))
        from_zero = columns[0].exact and len(arguments.all()) == 1
        columns.insert(0, Items(counts) if from_zero else samples([DATA]))
    if last in ("zip", "izip", "enumerate") and all(items.exact for items in columns):
        pairs = zip(*(items.values for items in columns), strict=False)
        return m.sequence(list, (m.sequence(tuple, pair) for pair in pairs))
    row = m.sequence(tuple, (containers.pick(m, items) for items in columns))
    return m.box(list, samples([row]))


def _map(m: Machine, function: Value, arguments: Arguments) -> Box:
    result, known = m.box(list, Items(())), len(m.run.calls)
    made = m.nodes_made

    def visit(row: Value) -> None:
        given = Arguments(containers.unpack(m, row, len(arguments.positional) - 1))
        value = calls.call(m, function, given, Entered.INDIRECTLY)
        containers.call_method(m, result, "append", Arguments([value]))

    loops.for_each(m, _zip(m, "zip", Arguments(arguments.positional[1:])).items, visit)
    if m.nodes_made == made and _only_picks(function):  # it matters not when that is done
        return _inherit_laziness(m, result, arguments.positional)
    return containers.defer(m, result, [*m.run.calls[known:], *pending_calls(arguments.positional)])


def _only_picks(function: Value) -> bool:
    """Whether it is a lambda that takes a fixed item of its argument."""
    node = function.node if isinstance(function, Function) else None
    if not (isinstance(node, ast.Lambda) and isinstance(body := node.body, ast.Subscript)):
        return False
    parameters = [[arg.arg] for arg in node.args.args]
    return isinstance(body.slice, ast.Constant) and syntax.dotted(body.value) in parameters


def _fold(m: Machine, last: str, arguments: Arguments) -> Value:
    offset = int(last == "reduce")
    items = containers.iterate(m, arguments.get(offset) or DATA)
    start = arguments.get(offset + 1, "start") or NONE
    if start == NONE:
        start = containers.pick(m, items) if offset else DATA
    total = Slot(m.heap.tick(), start)

    def visit(item: Value) -> None:
        if offset:
            pair = Arguments([total.value, item])
            m.store(total, calls.call(m, arguments.positional[0], pair, Entered.INDIRECTLY))
        else:
            m.store(total, operators.binary(m, "add", total.value, item))

    loops.for_each(m, items, visit)
    return total.value
