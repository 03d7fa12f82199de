"""What an abstract run leaves behind: which statement ran under which, and what it did."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from migrate.analysis.heap import UNSET, Mark, Outcome, Scope, Value
from migrate.analysis.project import Source
from migrate.analysis.values import Class, Function, Module, Node


@dataclass(eq=False, slots=True)
class Environment:
    """A scope, and the scopes that enclose it in the text."""

    scope: Scope
    module: Module
    parent: Environment | None = None
    local: frozenset[str] | None = None
    """None in a module or class body, where every assignment is local."""
    declared_global: frozenset[str] = frozenset()
    defines: Class | None = None
    captured: bool = False

    @property
    def source(self) -> Source:
        assert self.module.source is not None
        return self.module.source

    def chain(self) -> Iterator[Environment]:
        environment: Environment | None = self
        while environment:
            yield environment
            environment = environment.parent

    def scope_of(self, name: str, time: int | None = None) -> Scope:
        """The scope that reading the name looks in."""
        environment: Environment | None = self
        while environment and name not in environment.declared_global:
            if environment.local is None:
                if environment.scope.get(name, time) is not UNSET:
                    return environment.scope
            elif name in environment.local:
                return environment.scope
            environment = environment.parent
        return self.module.scope


class Entered(Enum):
    """How a frame was reached from the one before it."""

    DIRECTLY = auto()
    INDIRECTLY = auto()
    """By a callback, a property, an operator or a decorator."""
    IMPORT = auto()
    THREAD = auto()
    FUNCTION = auto()
    LOOP_BODY = auto()
    BRANCH = auto()
    FROM_OUTSIDE = auto()


@dataclass(eq=False, slots=True)
class Frame:
    environment: Environment
    function: Function | None
    caller: Frame | None
    called_in: Step | None
    call: ast.Call | None
    entered: Entered
    mark: Mark
    receiver: Value | None = None
    exits: list[Outcome] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    cleanups: list[tuple[list[ast.stmt], int]] = field(default_factory=list)
    """The `finally` bodies that are pending, each with the number of loops around it."""

    @property
    def source(self) -> Source:
        return self.environment.source

    def chain(self) -> Iterator[Frame]:
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.caller


@dataclass(eq=False, slots=True)
class Pass:
    """One execution of a statement list."""

    statements: list[ast.stmt]
    frame: Frame
    parent: Step | None
    environment: Environment
    steps: list[Step] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Step:
    """One execution of a statement."""

    statement: ast.stmt
    index: int
    within: Pass
    start: int
    graph: Value
    end: int = 2**62
    completed: bool = False

    @property
    def frame(self) -> Frame:
        return self.within.frame

    @property
    def place(self) -> Place:
        return Place(self.frame.source, self.statement)

    def chain(self) -> Iterator[Step]:
        """This step, then the statements and calls that it runs under."""
        step: Step | None = self
        while step:
            yield step
            step = step.within.parent


class Place(NamedTuple):
    source: Source
    node: ast.expr | ast.stmt


class Switch(Enum):
    RESOURCE_VARIABLES = "enable_resource_variables"
    CONTROL_FLOW_V2 = "enable_control_flow_v2"
    LEAN_BRANCHES = "output_all_intermediates"
    """Inside a layer, TF 1.15 gives a v2 branch extra outputs on which a tape raises."""

    @property
    def call(self) -> str:
        is_lean = self is Switch.LEAN_BRANCHES
        return f"experimental.{self.value}(False)" if is_lean else f"{self.value}()"


class Collected(NamedTuple):
    key: str
    graph: Value
    value: Value
    is_reference: bool = False
    """The value is the collection's own list."""


class Reliance(NamedTuple):
    """Something that the program does, and that works as it does only on a ref variable."""

    variable: Node
    what: str
    place: Place


class Body(NamedTuple):
    """One graph loop or branch."""

    name: str
    at: ast.expr | ast.stmt | None
    frame: Frame
    """The frame that makes it."""
    start: int
    end: int
    function: Value | None
    given: tuple[Node, ...]
    used: list[tuple[int, tuple[Node, ...]]]
    """When its ops take what, whether or not a gradient flows back to it."""
    outputs: tuple[Node, ...]


@dataclass(eq=False)
class Run:
    """One program: a script, or a call from outside the project."""

    entry: Source
    outside_function: ast.AST | None = None
    has_unknown_inputs: bool = False
    sources: list[Source] = field(default_factory=list)
    top_level: dict[Source, list[Step]] = field(default_factory=dict)
    variables: list[Node] = field(default_factory=list)
    collected: list[Collected] = field(default_factory=list)
    has_collection_references: bool = False
    settings: list[tuple[str, Step]] = field(default_factory=list)
    """Calls such as disable_v2_behavior, in order."""
    first_control_flow: Step | None = None
    without_backprop: list[Node] = field(default_factory=list)
    lost: list[tuple[int, tuple[Node, ...]]] = field(default_factory=list)
    """Tensors that may turn up anywhere after a time."""
    getters: list[Value] = field(default_factory=list)
    """What was given as custom_getter."""
    custom_objects: list[Node] = field(default_factory=list)
    """The tables in which Keras looks up the program's own functions by name."""
    optimised: list[tuple[int, tuple[Node, ...]]] = field(default_factory=list)
    """When an optimiser or a tape took a gradient, and of what."""
    keywords_seen: set[str] = field(default_factory=set)
    regularizers: set[str] = field(default_factory=set)
    """The keywords under which one was given."""
    scoped_arguments: dict[ast.AST | None, dict[str, dict[Value, None]]] = field(
        default_factory=dict
    )
    """What an arg_scope has offered each function, by keyword."""
    looked_up: list[tuple[str, Place]] = field(default_factory=list)
    ref_semantics: list[tuple[str, Place]] = field(default_factory=list)
    """Code that would behave differently if some variable or other were a resource."""
    relied_on: list[Reliance] = field(default_factory=list)
    saved_graphs: set[Value] = field(default_factory=set)
    """The graphs that may be written out, and imported with their variables' names."""
    awaited: list[tuple[int, Reliance]] = field(default_factory=list)
    """When later ops were made to wait for an assignment to a variable."""
    awaited_updates: list[tuple[Step | None, list[Node]]] = field(default_factory=list)
    """Each statement whose body waits for updates, with those."""
    v1_flow_semantics: list[tuple[str, Place]] = field(default_factory=list)
    """Code that would behave differently with v2 control flow."""
    bodies: list[Body] = field(default_factory=list)
    carried: dict[Node, tuple[Node, ...]] = field(default_factory=dict)
    """For a loop's variables and results, the inputs that a v1 loop takes a gradient back to."""
    collected_in_branches: dict[str, Place] = field(default_factory=dict)
    lookups_in_loops: set[ast.AST] = field(default_factory=set)
    """The calls in graph loops that take rows of a variable."""
    rnns_with_idle_weights: list[Node] = field(default_factory=list)
    rewired: list[tuple[int, Place]] = field(default_factory=list)
    """When and where ops that were already made got other inputs or another gradient."""
    named_updates: set[str] = field(default_factory=set)
    """The names given to assignments, which have no output on a resource."""
    updated_in_bodies: list[Node] = field(default_factory=list)
    """The variables that a graph loop or branch assigns to."""
    times_of_updates: list[int] = field(default_factory=list)
    """When a loop's body or a branch made an assignment or an optimiser's step."""
    inspected: list[tuple[Node, Place]] = field(default_factory=list)
    unseen_code: list[tuple[int, Place]] = field(default_factory=list)
    """When and where exec or %run may have changed any variable."""
    session_runs: list[int] = field(default_factory=list)
    gradient_functions: list[Function] = field(default_factory=list)
    """Those given to RegisterGradient."""
    patched: Place | None = None
    skimmed: str | None = None
    """Why part of the program was not followed."""
    skimmed_at: int = 0
    is_finished: bool = True
    """False if even the code that leads to the calls was not followed to its end."""
    calls: list[GradientCall] = field(default_factory=list)


@dataclass(eq=False)
class GradientCall:
    """One execution of a call to tf.gradients or tf.hessians."""

    name: str
    parameters: tuple[str, ...]
    place: Place
    run: Run
    step: Step | None
    frame: Frame
    environment: Environment
    time: int
    graph: Value
    arguments: dict[str, Value]
    """ANY_TEXT is the key for keywords whose names are not known."""
    evaluated: dict[ast.expr, tuple[int, int]]
    """When each argument expression began and ended."""
    targets: tuple[Node, ...]
    sources: tuple[Node, ...]
    variables_so_far: int
    is_direct: bool
    """The call expression names the function itself, and nothing else."""
    runs_late: bool | None = False
    """It is in an iterator that is advanced in a later statement; None until one is advanced."""


class Trace:
    """What all runs together have shown."""

    def __init__(self) -> None:
        self.calls: list[GradientCall] = []
        self.steps: dict[ast.stmt, list[Step]] = defaultdict(list)
        self.frames: dict[ast.AST, list[Frame]] = defaultdict(list)
        self.callees: dict[ast.AST, set[ast.AST | None]] = defaultdict(set)
        """None stands for a callee that is not a function of the project."""
        self.passed: dict[tuple[ast.AST, str], set[str]] = defaultdict(set)
        """The sorts of value that each parameter was given."""
        self.unresolved_methods: set[str] = set()
        self.looks_up_code = False
        """Some run finds functions by a name that is only known at run time."""
        self.inspected_classes: set[ast.AST] = set()
        """Something goes through all the attributes of one, and would notice a new one."""
        self.keras_objects: dict[Node, str] = {}
        """Keras's layers and models, each with the name of what made it."""
        self.cached_calls: dict[tuple[Node, Node], Node] = {}
        """What a Keras 2.2 model first gave for a tensor."""
        self.runs: list[Run] = []
        self.skimmed: list[Run] = []
