"""Tapes: when each records, what it watches, and the gradients that are asked of it.

Times are those of the abstract run, in which both arms of a test follow each other. A watch in
either arm therefore counts for both, which can only silence a rule.
"""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field

from migrate.analysis import tf_control
from migrate.analysis.heap import Slot, Value
from migrate.analysis.machine import SINGLE, Machine
from migrate.analysis.trace import Entered, Environment, Frame, Place, Run, Step
from migrate.analysis.values import DATA, NONE, Arguments, Const, Kind, Node, nodes_in, options
from migrate.checks.observe.facts import INTACT, Break, Facts, direct_method_call, is_eager

GRADIENT_METHODS = ("gradient", "gradients", "jacobian", "batch_jacobian")
_NO, _YES = Const(False), Const(True)


@dataclass(eq=False)
class Span:
    """One execution of a `with`."""

    step: Step
    item: ast.withitem
    start: int
    end: int = 2**62

    def holds(self, time: int) -> bool:
        return self.start < time < self.end


@dataclass(frozen=True)
class Watch:
    place: Place
    step: Step
    time: int
    watched: Value


@dataclass(eq=False)
class Tape:
    node: Node
    place: Place
    step: Step
    run: Run
    is_persistent: bool | None
    watches_variables: bool
    """True also where the flag is not known."""
    is_eager: bool
    is_used: Slot
    is_followed: bool = True
    """False once something may have been done to it that is not modelled."""
    blocks: list[Span] = field(default_factory=list)
    pauses: list[Span] = field(default_factory=list)
    restarts: list[int] = field(default_factory=list)
    """When it forgot all that it had watched and recorded: reset, or entered when used up."""
    resets: list[Step] = field(default_factory=list)
    watches: list[Watch] = field(default_factory=list)
    gradients: list[Gradient] = field(default_factory=list)

    def enter(self, m: Machine, block: Span) -> None:
        self.blocks.append(block)
        if self.is_persistent is False and self.is_used.value == _YES:
            self.restarts.append(block.start)
        m.store(self.is_used, _NO)

    def reset(self, m: Machine) -> None:
        assert m.step is not None
        self.resets.append(m.step)
        self.restarts.append(m.heap.tick())

    def restart_before(self, time: int) -> int:
        return max((start for start in self.restarts if start < time), default=0)

    def watches_at(self, time: int) -> list[Watch]:
        since = self.restart_before(time)
        return [watch for watch in self.watches if since < watch.time < time]

    def calls_to(self, frame: Frame) -> set[Entered]:
        """The kinds of call that lead from where the tape was made to the frame."""
        own = set(self.step.frame.chain())
        return {outer.entered for outer in frame.chain() if outer not in own}

    def block_at(self, time: int) -> Span | None:
        return next((block for block in self.blocks if block.holds(time)), None)

    def break_at(self, time: int) -> Break:
        if not self.block_at(time):
            return Break.AFTER if self.blocks and self.blocks[0].start < time else Break.BEFORE
        return Break.PAUSED if any(pause.holds(time) for pause in self.pauses) else INTACT


@dataclass(eq=False)
class Gradient:
    """One execution of tape.gradient() or its kin."""

    tape: Tape
    method: str
    call: ast.Call
    place: Place
    step: Step
    frame: Frame
    environment: Environment
    time: int
    values: Mapping[ast.expr, Value]
    """What each expression in the call gave."""
    targets: tuple[Node, ...]
    is_repeat: bool | None
    """Whether the tape has given a gradient before. None if it has on some ways to here."""


def create(m: Machine, arguments: Arguments) -> Tape:
    assert m.step is not None
    node = m.node(Kind.OBJECT, label="GradientTape")
    persistent = arguments.get(0, "persistent") or _NO
    return Tape(
        node,
        m.place,
        m.step,
        m.run,
        bool(persistent.value) if isinstance(persistent, Const) else None,
        arguments.get(1, "watch_accessed_variables") != _NO,
        is_eager(m),
        Slot(node.time, _NO),
    )


def watch(m: Machine, tape: Tape, arguments: Arguments) -> Value:
    assert m.step is not None
    tape.watches.append(Watch(m.place, m.step, m.heap.tick(), arguments.get(0, "tensor") or DATA))
    return NONE


def differentiate(
    m: Machine,
    facts: Facts,
    tape: Tape,
    method: str,
    arguments: Arguments,
    values: Mapping[ast.expr, Value],
) -> Value:
    target = arguments.get(0, "target", "ys") or DATA
    sources = arguments.get(1, "sources", "source", "xs") or DATA
    weights = arguments.get(2, "output_gradients") if method.startswith("gradient") else None
    behind = m.node(Kind.UNKNOWN, may_be=[target, weights or DATA])

    def result(source: Value) -> Value:
        is_one = isinstance(source, Node) and source.kind in SINGLE
        node = m.node(Kind.TENSOR if is_one else Kind.UNKNOWN, behind.inputs, label=method)
        node.may_be_none = True
        facts.backward_reads[node] = behind
        facts.asked_for[node] = m.at, source
        return node

    call = direct_method_call(m, method)
    # Past its budget the analysis passes over functions, and any of them can reach a global tape.
    if call and m.step and not (m.run.skimmed and tape.step.frame.function is None):
        seen = {n: values[n] for n in ast.walk(call) if isinstance(n, ast.expr) and n in values}
        time, used = m.heap.tick(), tape.is_used.value
        is_repeat = None if used != _YES and _YES in options(used) else used == _YES
        targets = nodes_in([target])
        where = call, m.place, m.step, m.frame, m.environment, time
        tape.gradients.append(Gradient(tape, method, *where, seen, targets, is_repeat))
    else:
        tape.is_followed = False
    m.store(tape.is_used, _YES)
    return tf_control.map_leaves(m, sources, result)
