"""What a run shows about Keras tensors, and about who reads and writes each name."""

import ast
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from typing import NamedTuple

from migrate.analysis.heap import Scope, Value
from migrate.analysis.machine import Machine
from migrate.analysis.trace import Frame, Place, Run, Step
from migrate.analysis.values import Arguments, Box, Items, Kind, Node, Trait, candidates, nodes_in


class Sort(Flag):
    INPUT = auto()
    LAYER = auto()
    """A layer's output, which a sub-model can give again."""
    PLACEHOLDER = auto()
    DERIVED = auto()
    """Computed by the program's own statements, which have to run again."""
    PHASE = auto()
    HIDDEN = auto()
    """A tensor that Keras made, and that no call of the model gives again."""
    FOREIGN = auto()


INERT = Sort(0)
OF_MODEL = Sort.INPUT | Sort.LAYER
ROOT = OF_MODEL | Sort.PLACEHOLDER
SYMBOLIC = ROOT | Sort.DERIVED | Sort.HIDDEN | Sort.PHASE

MAY_BE_INNER = "named "
"""Begins the position of a layer's input that only the layer's name suggests is the model's."""

LATEST = "latest"
"""The label of a layer's output that may be counted from its last call."""

Key = tuple[Scope, str]
"""A name or an attribute, with the scope or object that holds it."""


class Read(NamedTuple):
    """One evaluation of an expression."""

    time: int
    start: int
    node: ast.expr
    frame: Frame
    key: Key | None
    value: Value
    step: Step | None

    @property
    def place(self) -> Place:
        return Place(self.frame.source, self.node)

    @property
    def nodes(self) -> tuple[Node, ...]:
        """The nodes in the value as it was then: a list may have changed since."""
        return nodes_in([self.value], self.time)


class Write(NamedTuple):
    time: int
    key: Key
    step: Step | None
    frame: Frame
    place: Place
    rebinds: bool
    """False for a change in place."""


class Act(Enum):
    """What a statement does besides computing. Each value completes "the statement ..."."""

    EFFECT = "has a side effect or draws random numbers"
    RANDOM_OP = "makes a random op"
    BUILDS = "makes a layer, a model or a placeholder"
    CALLS_LAYER = "calls a layer"
    LOOKS_UP = "runs the model or reads its weights"


class Effect(NamedTuple):
    time: int
    act: Act
    place: Place


@dataclass(eq=False)
class Sink:
    """One execution of a K.function or a session.run."""

    call: ast.Call
    step: Step
    run: Run
    time: int
    inputs: Value
    outputs: Value
    function: str
    """The dotted name of K.function, or of the function that gave the session."""
    is_session: bool
    fed: list[Items | None] = field(default_factory=list)
    """What the K.function is called with, in sight."""

    @property
    def fetched(self) -> tuple[Node, ...]:
        return nodes_in([self.outputs], self.time)


@dataclass(eq=False)
class Model:
    node: Node
    maker: str
    inputs: Value | None = None
    """None if they are not in sight."""
    outputs: tuple[Value, ...] = ()
    """Empty if they are not in sight."""
    has_one_output: bool = False
    own_inputs: dict[object, Node] = field(default_factory=dict)
    """Stand-ins for the inputs that are not in sight, by position or by attribute."""


class Binding(NamedTuple):
    """`Input(tensor=...)`: a model that is built on top of a computed tensor."""

    step: Step
    call: ast.Call
    argument: ast.expr


class PhaseSetting(NamedTuple):
    """A call of `set_learning_phase` or `learning_phase_scope`."""

    time: int
    place: Place
    phase: int | None
    """None if it is not written out."""
    step: Step | None
    """None for a scope, which does not last."""


def during[Timed: (Read, Write, Effect)](
    events: Sequence[Timed], start: int, end: int
) -> Sequence[Timed]:
    first, last = (bisect_left(events, time, key=lambda event: event.time) for time in (start, end))
    return events[first:last]


def items_at(value: Value, time: int) -> Items | None:
    items = value.slot.at(time) if isinstance(value, Box) else None
    return items if isinstance(items, Items) else None


def exact_items(value: Value, time: int) -> tuple[Value, ...] | None:
    items = items_at(value, time)
    return items.values if items and items.exact and not items.keys else None


def candidates_in(value: Value, time: int | None = None) -> list[Node]:
    return [member for node in nodes_in([value], time) for member in candidates(node)]


class Facts:
    def __init__(self) -> None:
        self.reads: list[Read] = []
        self.reads_of: dict[ast.AST | Key, list[Read]] = defaultdict(list)
        self.writes: list[Write] = []
        self.writes_of: dict[Key, list[Write]] = defaultdict(list)
        self.effects: list[Effect] = []
        self.sinks: list[Sink] = []
        self.sorts: dict[Node, Sort] = {}
        self.links: dict[Node, list[Node]] = defaultdict(list)
        """What a node is made from, besides the inputs that a gradient flows to."""
        self.models: dict[Node, Model] = {}
        self.parts: dict[Node, tuple[Node, ...]] = {}
        """For `model.layers` and `model.get_layer()`, what they were taken from."""
        self.positions: dict[Node, tuple[Model, object]] = {}
        self.weights: dict[Node, str] = {}
        """What stands for weights, with the attribute that gave them."""
        self.made_by: dict[Node, str] = {}
        self.inherited: dict[Node, str] = {}
        """For a layer of the program's own, the class of Keras that it derives from."""
        self.bindings: dict[Node, Binding] = {}
        self.layer_calls: dict[Node, tuple[int, int]] = {}
        """When the call that gave a tensor began and ended."""
        self.model_arguments: list[Read] = []
        """What is passed to a model. Keras 2.2 answers a repeated call from its cache."""
        self.unsure_outputs: set[Node] = set()
        """A `.output` that may be a list."""
        self.unsure_inputs: set[Node] = set()
        """A layer's `.input` that may be the model's."""
        self.alterations: list[tuple[Node, int, Place]] = []
        self.resizings: list[tuple[Node, int, Place]] = []
        """Where a model gains or loses a layer."""
        self.global_settings: list[tuple[Run, int, Place]] = []
        """Where a setting of the backend, or a name in TensorFlow, is changed."""
        self.folded: list[Node] = []
        """Ops in a model with an operand that Keras keeps as a constant, though it may vary."""
        self.freezings: list[tuple[Node, int, Place]] = []
        """Where `trainable` is set."""
        self.calls_in_training: set[Node] = set()
        """The results of layers that are called with a `training` flag that may be on."""
        self.phase_settings: dict[Run, list[PhaseSetting]] = defaultdict(list)
        self.clearings: dict[Run, list[int]] = defaultdict(list)
        """When `clear_session()` forgets the phase."""
        self.backend_calls: dict[Place, str] = {}
        self.renamed_ends: dict[ast.AST, bool] = {}
        """Each `.input` and `.output`, and whether it is always a model's only one, spelled in a
        way that Keras 3 has dropped."""
        self.arguments: dict[Node, Arguments] = defaultdict(Arguments)
        """What a layer was made with."""
        self.applied: dict[Node, tuple[Value, tuple[Node, ...]]] = {}
        """For the result of a layer's call, the layer and its inputs."""
        self.keeps_intermediates = False
        """The program turns output_all_intermediates on."""
        self.overrides: dict[Step, Value] = {}
        """What each statement gave to gradient_override_map."""
        self.losses: dict[Frame, Read | None] = {}
        """The calls that `compile()` makes, each with the `partial(...)` that it goes through."""
        self.updaters: list[Node] = []
        """What was handed to an optimiser, or to K.function as an update."""
        self._holders: dict[tuple[Node, int], list[tuple[Node, int]]] = {}

    def new(self, m: Machine, sort: Sort, *made_from: Value, kind: Kind = Kind.TENSOR) -> Node:
        node = m.node(kind, made_from, Trait.SYMBOLIC)
        self.sorts[node] = sort
        return node

    def new_part(self, m: Machine, holders: list[Node]) -> Node:
        part = self.new(m, INERT, *holders, kind=Kind.UNKNOWN)
        self.parts[part] = tuple(holders)
        return part

    def note(self, m: Machine, act: Act) -> None:
        self.effects.append(Effect(m.heap.time, act, m.place))

    def given(self, m: Machine, arguments: Arguments) -> Sort:
        return self.sort(m.sequence(list, arguments.all()))

    def is_in_layer(self, time: int) -> bool:
        return any(start < time < end for start, end in self.layer_calls.values())

    def makers(self, nodes: Iterable[Node]) -> str:
        """The names of the TensorFlow functions and classes that made the nodes."""
        return " ".join({self.made_by.get(n) or self.inherited.get(n, "") for n in nodes})

    def sort(self, value: Value, time: int | None = None) -> Sort:
        found = INERT
        for node in nodes_in([value], time):
            for member in [node] if node in self.sorts else candidates(node):
                found |= self._sort(member)
        return found

    def is_input_or_layer(self, read: Read) -> bool:
        """Whether a name is the model's input at one time, and a layer's output at another."""
        if not isinstance(read.node, ast.Name):
            return False
        sorts = {self.sort(other.value, other.time) for other in self.reads_of[read.node]}
        return sorts == {Sort.INPUT, Sort.LAYER}

    def root_sort(self, read: Read) -> Sort:
        """One rewrite has to serve every call, and a sub-model can give its input back too."""
        return Sort.LAYER if self.is_input_or_layer(read) else self.sort(read.value, read.time)

    def _sort(self, node: Node) -> Sort:
        if node in self.sorts:
            return self.sorts[node]
        if node.foreign_since is not None:
            return Sort.FOREIGN
        if node.kind in (Kind.OBJECT, Kind.VARIABLE):
            return INERT
        if node.kind is not Kind.UNKNOWN:
            return Sort.DERIVED
        # An item of a list of layers is no tensor, whatever the model remembers.
        made_from = node.inputs[:1] if node.is_item else node.may_be[:1] or node.inputs
        found = INERT
        for other in made_from:
            found |= self.sort(other)
        self.sorts[node] = Sort.DERIVED if found & SYMBOLIC else found
        return self.sorts[node]

    def behind(
        self, nodes: Iterable[Node], through: Sort | None = None, stops: Container[Node] = ()
    ) -> dict[Node, None]:
        """All that the nodes are made from; with `through`, only by way of that sort."""
        found = dict.fromkeys(nodes)
        pending = list(found)
        while pending:
            node = pending.pop()
            if node in stops:
                continue
            if through is None or not node.is_op or self.sort(node) & through:
                new = [n for n in (*node.inputs, *self.links.get(node, ())) if n not in found]
                found |= dict.fromkeys(new)
                pending += new
        return found

    def holders(self, node: Node) -> list[tuple[Node, int]]:
        """The objects that this is, or is a layer of, with how many levels down it lies."""
        key = node, len(self.models)  # a node may turn out to be a model
        if key not in self._holders:
            self._holders[key] = self._find_holders(node)
        return self._holders[key]

    def _find_holders(self, node: Node) -> list[tuple[Node, int]]:
        found = []
        for member in candidates(node):
            if member in self.parts:
                outer = (pair for whole in self.parts[member] for pair in self.holders(whole))
                found += [(holder, depth + 1) for holder, depth in outer]
            elif member.kind is Kind.UNKNOWN and member.may_be and member not in self.models:
                inner = self.holders(member.inputs[0] if member.is_item else member.may_be[0])
                found += inner if any(depth for _, depth in inner) else [(member, 0)]
            else:
                found.append((member, 0))
        return list(dict.fromkeys(found))
