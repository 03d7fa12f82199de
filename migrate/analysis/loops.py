"""Loops: unrolled until one more lap would bring no new dependency."""

from collections.abc import Callable, Hashable
from functools import partial

from migrate.analysis import containers
from migrate.analysis.heap import UNSET, Mark, Value
from migrate.analysis.machine import Loop, Machine
from migrate.analysis.values import (
    NONE,
    Bound,
    Function,
    Instance,
    Items,
    Node,
    is_data,
    leaves,
    options,
)

_MOST_LAPS = 24
_LONGEST_UNROLLED = 16


def for_each(m: Machine, items: Items, body: Callable[[Value], object]) -> None:
    is_short = items.exact and len(items.values) <= _LONGEST_UNROLLED
    if is_short and (len(items.values) < 3 or not all(map(is_data, leaves([items])))):
        loop = _begin(m)
        for value in items.values:
            if m.live:
                _lap(m, loop, partial(body, value))
        _end(m, loop)
    elif items.values or not items.exact:
        repeat(m, lambda: body(containers.pick(m, items)), at_least_once=items.exact)


def repeat(m: Machine, body: Callable[[], object], at_least_once: bool = False) -> None:
    loop = _begin(m)
    seen: set[Hashable] = set()
    history = _History(loop.mark)
    key, outermost, calls = m.at, m.settled_loops is None, len(m.run.calls)
    settled = m.settled_loops = {} if m.settled_loops is None else m.settled_loops
    for lap in range(_MOST_LAPS):
        if lap or not at_least_once:
            loop.exits.append(m.heap.capture(loop.mark))
        nodes_before = m.nodes_made
        _lap(m, loop, body)
        if m.only_surveys or (m.run.skimmed and lap):
            break
        if not m.live or (m.nodes_made == nodes_before and _moved_only_data(m, loop)):
            break
        # Within an outer loop, one that has shown how many laps are enough is not shown it again.
        is_quiet = len(m.run.calls) == calls
        if is_quiet and settled.get((key, m.frame.call)) == lap + 1:
            break
        changes, described = m.heap.capture(loop.mark).changes, len(history.ancestry)
        state = frozenset(
            (slot, history.describe(value))
            for slot, value in changes.items()
            if slot.born < loop.mark.time
        )
        m.spend((len(history.ancestry) - described) // 16)
        if state in seen:
            if is_quiet:
                settled[key, m.frame.call] = lap
            break
        seen.add(state)
    else:
        m.skim("a loop kept bringing new dependencies")
    if outermost or len(m.run.calls) > calls:
        m.settled_loops = None if outermost else {}
    _end(m, loop)


def _begin(m: Machine) -> Loop:
    mark = m.heap.mark()
    m.loops.append(Loop(mark, mark))
    return m.loops[-1]


def _lap(m: Machine, loop: Loop, body: Callable[[], object]) -> None:
    loop.lap, loop.continues = m.heap.mark(), []
    body()
    if loop.continues:
        m.resume(loop.lap, loop.continues + ([m.heap.capture(loop.lap)] if m.live else []))


def _end(m: Machine, loop: Loop) -> None:
    m.loops.pop()
    if loop.exits:
        m.resume(loop.mark, loop.exits + ([m.heap.capture(loop.mark)] if m.live else []))


def _moved_only_data(m: Machine, loop: Loop) -> bool:
    """Whether a second lap would do just what this one did."""
    oldest = dict(reversed(m.heap.journal[loop.lap.position :]))
    return all(
        old is UNSET
        or (NONE not in options(old) and all(map(is_data, leaves([old, slot.value]))))
        or old is slot.value
        for slot, old in oldest.items()
        if slot.born < loop.mark.time
    )


class _History:
    """Describes a value by where its ancestors were made, which is the same in every lap."""

    def __init__(self, mark: Mark) -> None:
        self.start = mark.time
        self.bits: dict[Hashable, int] = {}
        self.ancestry: dict[Node, int] = {}

    def describe(self, value: Value) -> int:
        total, seen, pending = 0, set(), [value]
        while pending:
            for leaf in leaves([pending.pop()]):
                if leaf in seen:
                    continue
                seen.add(leaf)
                if isinstance(leaf, Node):
                    total |= self._ancestry(leaf)
                elif isinstance(leaf, Instance) and leaf.scope.born > self.start:
                    pending += [slot.value for slot in leaf.scope.slots.values()]
                elif isinstance(leaf, Bound):
                    pending += [leaf.function, leaf.receiver]
                elif isinstance(leaf, Function):
                    total |= self._bit(leaf.node)
                elif isinstance(leaf, Instance) or leaf == NONE:
                    total |= self._bit(leaf)
        return total

    def _bit(self, key: Hashable) -> int:
        return self.bits.setdefault(key, 1 << len(self.bits))

    def _ancestry(self, root: Node) -> int:
        if root in self.ancestry:
            return self.ancestry[root]
        new, pending = {root}, [root]
        while pending:
            node = pending.pop()
            for other in node.inputs if node.time > self.start else ():
                if other not in new and other not in self.ancestry:
                    new.add(other)
                    pending.append(other)
        for node in sorted(new, key=lambda node: node.time):
            if node.time < self.start:
                self.ancestry[node] = self._bit(node)
                continue
            total = self._bit(node.at) if node.is_op else 0
            for other in node.inputs:
                total |= self.ancestry.get(other, 0)
            self.ancestry[node] = total
        return self.ancestry[root]
