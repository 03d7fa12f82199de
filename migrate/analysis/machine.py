"""The state of an abstract run, and the ways of making and merging values in it."""

import ast
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from migrate.analysis.heap import UNSET, Heap, Mark, Outcome, Scope, Slot, Value
from migrate.analysis.lens import Lens
from migrate.analysis.project import Project, Source
from migrate.analysis.trace import Environment, Frame, Place, Run, Step, Trace
from migrate.analysis.values import (
    CONTROL_FLOW,
    DATA,
    NO_TRAITS,
    NONE,
    Box,
    Choice,
    Const,
    Function,
    Graph,
    Items,
    Kind,
    Node,
    Trait,
    is_data,
    nodes_in,
    options,
)

if TYPE_CHECKING:
    from migrate.analysis.repeats import Repeat

_MOST_OPTIONS = 6
SINGLE = (Kind.TENSOR, Kind.VARIABLE)


class GaveUp(Exception):
    """The run went past its budget even while skimming."""


@dataclass
class Loop:
    mark: Mark
    lap: Mark
    exits: list[Outcome] = field(default_factory=list)
    continues: list[Outcome] = field(default_factory=list)


@dataclass
class Attempt:
    """A `try`, with what has been raised in it and the states that it was raised from."""

    mark: Mark
    raised: list[Value] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)


class Machine:
    run: Run
    frame: Frame
    environment: Environment

    def __init__(self, project: Project, lens: Lens | None) -> None:
        self.project, self.lens = project, lens
        self.trace = Trace()
        self.heap = Heap()
        self.modules = Scope(0)
        self.stray = Scope(0)
        """What was stored on objects that are not followed, by attribute name."""
        self.default_graph = Slot(0, Graph())
        self.nested_functions: list[Function] = []
        self.kept_imports: dict[Source, list[Step]] = {}
        """Modules that are imported once for all runs, with their top-level steps."""
        self.kept_settings: dict[Path, list[tuple[str, Step]]] = {}
        self.nodes_made = 0
        self.graph_work = 0
        """Grows with whatever reads or changes a graph, or may."""
        self.follows_dead_branches = False
        self.only_surveys = False
        """No call will be rewritten on the strength of these runs, so they may cut corners."""
        self.essential: Container[ast.AST] = ()
        """The functions that are followed even while skimming."""
        self.repeats: dict[Hashable, Repeat] = {}
        self.inert: set[ast.AST] = set()
        """The functions of which a call has come to nothing."""
        self.procedures: set[ast.AST] = set()
        """Those of them that gave None."""
        self.noted_slots: list[Slot] = []
        self._choices: dict[tuple[Value, ...], Choice] = {}
        self.reset(0, 0)

    def reset(self, budget: int, budget_for_skimming: int) -> None:
        self.budget, self.budget_for_skimming = budget, budget_for_skimming
        self.step: Step | None = None
        self.at: ast.expr | ast.stmt | None = None
        self.live = True
        self.loops: list[Loop] = []
        self.ambient = NO_TRAITS
        self.escaped = NO_TRAITS
        """Traits of scopes whose end is not in sight."""
        self.after_update: int | None = None
        self.used_in_body: list[tuple[int, tuple[Node, ...]]] | None = None
        self.last_outside_call = 0
        self.attempts: list[Attempt] = []
        self.active: set[object] = set()
        self.leaky: set[Slot | Scope] = set()
        """What is stored in one of these is lost."""
        self.is_recursing = False
        self.import_depth = 0
        self.may_keep_imports = True
        self.settled_loops: dict[object, int] | None = None
        self.evaluated: dict[ast.expr, tuple[int, int]] = {}

    @property
    def place(self) -> Place:
        assert self.at is not None
        return Place(self.environment.source, self.at)

    def scope(self) -> Scope:
        return Scope(self.heap.tick())

    def node(
        self,
        kind: Kind,
        inputs: Iterable[Value] = (),
        traits: Trait = NO_TRAITS,
        may_be: Iterable[Value] = (),
        label: str = "",
    ) -> Node:
        """An op made here and now."""
        self.nodes_made += 1
        self.graph_work += 1
        same = nodes_in(may_be) if may_be else ()
        nodes = nodes_in([*inputs, *same]) if inputs else same
        graph = self.default_graph.value
        for other in nodes:
            if other.kind in SINGLE:
                graph = other.graph
                break
        if self.after_update is not None:
            traits |= Trait.UPDATE
            self.note_stale_reads(nodes)
        if self.ambient or self.escaped:
            traits |= self.ambient | self.escaped
        if traits and self.run.first_control_flow is None and traits & CONTROL_FLOW:
            self.run.first_control_flow = self.step
        if len(nodes) >= 16:
            self.spend(len(nodes) // 16)
        source = self.environment.source
        time = self.heap.tick()
        if self.used_in_body is not None:
            self.used_in_body.append((time, nodes))
        node = Node(kind, time, self.step, source, self.at, graph, nodes, same, True, traits, label)
        if traits and Trait.NO_BACKPROP in traits:
            self.run.without_backprop.append(node)
        return node

    def note_stale_reads(self, nodes: Iterable[Node]) -> None:
        if any(Trait.READ in n.traits and n.time < (self.after_update or 0) for n in nodes):
            self.run.ref_semantics.append(("reads a variable before its update", self.place))

    def foreign(self, label: str, since: int | None = None, kind: Kind = Kind.UNKNOWN) -> Node:
        """A value that code out of sight supplies."""
        self.graph_work += 1
        time = self.heap.tick()
        node = Node(kind, time, None, self.environment.source, self.at, DATA, label=label)
        node.foreign_since = time if since is None else since
        return node

    def one_of(self, nodes: Sequence[Node], origin: object = None) -> Node:
        """A new name for whichever of the nodes it turns out to be."""
        kinds = {node.kind for node in nodes}
        mixed = Kind.TENSOR if kinds <= {*SINGLE} else Kind.UNKNOWN
        graphs = {node.graph for node in nodes}
        traits = NO_TRAITS
        for found in {node.traits for node in nodes} - {NO_TRAITS}:
            traits |= found & (Trait.UPDATE | Trait.READ | Trait.FLAG)
        self.spend(1 + len(nodes) // 16)
        return Node(
            kinds.pop() if len(kinds) == 1 else mixed,
            self.heap.tick(),
            self.step,
            self.environment.source,
            self.at,
            graphs.pop() if len(graphs) == 1 else DATA,
            tuple(nodes),
            tuple(nodes),
            is_op=False,
            traits=traits,
            origin=origin,
            may_be_none=any(node.may_be_none for node in nodes),
        )

    def join(self, values: Iterable[Value]) -> Value:
        """One value that stands for any of these."""
        given = values if type(values) is list else list(values)
        if len(given) == 1 or (len(given) == 2 and given[0] is given[1]):
            return given[0]
        if len(given) >= 8:
            self.spend(len(given) // 8)
        distinct = list(dict.fromkeys(given))
        if len(distinct) <= 1:
            return distinct[0] if distinct else DATA
        types = set(map(type, distinct))
        if Items in types:
            return self._join_items([value for value in distinct if type(value) is Items])
        found = distinct
        if Choice in types:
            found = list({option: None for value in distinct for option in options(value)})
        if len(found) >= 4:
            self.spend(len(found) // 4)
        if len(found) > _MOST_OPTIONS:
            found = self._widen(found)
        nodes = [value for value in found if type(value) is Node]
        if len(nodes) > 1:
            found = [self.one_of(nodes), *[v for v in found if type(v) is not Node]]
        if len(found) == 1:
            return found[0]
        every = tuple(found)
        if nodes or not all(map(is_data, every)):
            return Choice(every)
        # Storing the same data again must not look like a change.
        return self._choices.get(every) or self._choices.setdefault(every, Choice(every))

    def _widen(self, found: list[Value]) -> list[Value]:
        """Fewer options that stand for the same. Only what cannot change may be merged."""
        tuples: dict[tuple[int, tuple[str, ...]], list[Box]] = {}
        others: dict[Value, None] = {}
        for value in found:
            if isinstance(value, Box) and value.kind is tuple and value.items.exact:
                tuples.setdefault((len(value.items.values), value.fields), []).append(value)
            else:
                others[DATA if isinstance(value, Const) and value is not NONE else value] = None
        for (_, fields), boxes in tuples.items():
            items = self.join([box.items for box in boxes])
            others[
                boxes[0]
                if len(boxes) == 1
                else Box(tuple, Slot(self.heap.tick(), items), fields=fields)
            ] = None
        return list(others)

    def spend(self, work: int) -> None:
        self.budget -= work
        if self.budget < 0:
            cause = "it calls more code than the analysis follows"
            if self.run.skimmed:
                raise GaveUp(cause)
            self.skim(cause)

    def skim(self, cause: str) -> None:
        """From here on, treat code that leads to no call of interest as out of sight."""
        if not self.run.skimmed:
            self.run.skimmed, self.budget = cause, self.budget_for_skimming
            self.run.skimmed_at = self.heap.time

    def _join_items(self, contents: list[Items]) -> Items:
        if all(items.exact for items in contents):
            keys = tuple(dict.fromkeys(key for items in contents for key in items.keys))
            if keys:
                tables = [dict(zip(i.keys, i.values, strict=True)) for i in contents]
                joined = (self.join([table.get(key, UNSET) for table in tables]) for key in keys)
                return Items(tuple(joined), keys=keys)
            if len({len(items.values) for items in contents}) == 1:
                columns = zip(*(items.values for items in contents), strict=True)
                return Items(tuple(map(self.join, columns)))
        self.spend(sum(len(items.values) for items in contents) // 16)
        return samples(
            (value for items in contents for value in items.values),
            (key for items in contents for key in items.keys),
        )

    def box(self, kind: type, items: Items) -> Box:
        return Box(kind, Slot(self.heap.tick(), items))

    def sequence(self, kind: type, values: Iterable[Value]) -> Box:
        return self.box(kind, Items(tuple(values)))

    def store(self, slot: Slot, value: Value, certain: bool = True) -> None:
        if slot in self.leaky:
            self.lose([value])
        value = value if certain else self.join([slot.value, value])
        if type(value) is Items and _hold_same_data(value, slot.value):
            value = slot.value
        self.heap.write(slot, value)

    def lose(self, values: Iterable[Value]) -> None:
        if nodes := nodes_in(values):
            self.graph_work += 1
            self.run.lost.append((self.heap.tick(), nodes))

    def either(self, *branches: Callable[[], object]) -> None:
        """Run each branch from the present state, then go on from what any of them leaves."""
        mark = self.heap.mark()
        outcomes = []
        for branch in branches:
            start = self.heap.tick()
            self.live = True
            branch()
            if self.live:
                outcomes.append(self.heap.capture(mark, start))
            self.heap.rewind(mark)
        self.resume(mark, outcomes)

    def resume(self, mark: Mark, outcomes: Sequence[Outcome]) -> None:
        self.live = bool(outcomes)
        if outcomes:
            self.heap.merge(mark, outcomes, self.join)

    def any_of(self, ways: Sequence[Callable[[], Value]]) -> Value:
        """Like `either`, for branches that give a value."""
        if len(ways) <= 1:
            return ways[0]() if ways else DATA
        results: list[Value] = []
        self.either(*(partial(lambda way: results.append(way()), way) for way in ways))
        self.live = True
        return self.join(results)


def _hold_same_data(one: Items, other: Value) -> bool:
    return (
        type(other) is Items
        and (one.values, one.keys, one.exact) == (other.values, other.keys, other.exact)
        and all(map(is_data, one.values + one.keys))
    )


def samples(values: Iterable[Value], keys: Iterable[Value] = ()) -> Items:
    """Contents whose order and number are unknown."""

    return Items(_distinct(values), False, _distinct(keys) if keys else ())


def _distinct(values: Iterable[Value]) -> tuple[Value, ...]:
    found = dict.fromkeys(values)
    if Choice in map(type, found):
        found = {option: None for value in found for option in options(value)}
    found.pop(UNSET, None)
    return tuple(found)
