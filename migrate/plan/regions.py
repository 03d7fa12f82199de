"""From the steps that a tape must record to the statements that its block must hold."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import attrgetter

from migrate.analysis import syntax
from migrate.analysis.project import Source
from migrate.analysis.trace import Entered, Frame, Pass, Place, Step
from migrate.plan.records import Refusal


@dataclass(frozen=True)
class Region:
    """statements[first:end]. If it is empty, it lies just before statements[first]."""

    source: Source
    statements: list[ast.stmt]
    first: int
    end: int

    @property
    def opener(self) -> ast.stmt:
        return self.statements[self.first]

    @property
    def body(self) -> list[ast.stmt]:
        return self.statements[self.first : self.end]

    def overlaps(self, other: Region) -> bool:
        if self.statements is not other.statements:
            return False
        return self.first < max(other.end, other.first + 1) and other.first < max(
            self.end, self.first + 1
        )

    def step_of(self, step: Step, frame: Frame) -> Step:
        """The statement of this list, in that frame, under which the step runs."""
        return next(
            s for s in step.chain() if s.within.statements is self.statements and s.frame is frame
        )

    def outward(self) -> Region:
        """The smallest region of the enclosing statement list that holds this one."""
        index = self.source.index
        holder = index.parent[self.statements[0]]
        if isinstance(holder, (ast.Module, ast.FunctionDef, ast.AsyncFunctionDef)):
            place = Place(self.source, self.opener)
            raise Refusal("RT218", "the function's body is on the line of its `def`", place)
        statement = index.statement(holder)
        statements = index.siblings(statement)
        position = statements.index(statement)
        return Region(self.source, statements, position, position + 1)


def common_pass(steps: Iterable[Step]) -> Pass | None:
    """The innermost execution of a statement list under which all the steps run."""
    first, *others = _one_of_each_pass(steps)
    shared = [step.within for step in first.chain()]
    depth = {within: level for level, within in enumerate(shared)}
    highest = 0
    for other in others:
        trail = []
        for step in other.chain():
            if step.within in depth:
                break
            trail.append(step.within)
        else:
            return None
        level = depth[step.within]
        depth |= dict.fromkeys(trail, level)
        highest = max(highest, level)
    return shared[highest]


def _one_of_each_pass(steps: Iterable[Step]) -> Iterable[Step]:
    return {step.within: step for step in steps}.values()


def in_frame(step: Step, frame: Frame) -> Step:
    while step.within.frame is not frame:
        assert step.within.parent is not None
        step = step.within.parent
    return step


def ends(steps: Sequence[Step]) -> list[Step]:
    """The first and the last in each pass. What holds those holds all."""
    ordered = sorted(steps, key=attrgetter("index"))
    return [*_one_of_each_pass(ordered), *_one_of_each_pass(reversed(ordered))]


def around(frame: Frame, recorded: Sequence[Step], user: Step | None = None) -> Region:
    """The least that holds the recorded steps, in a statement list that also leads to `user`."""
    own = [in_frame(step, frame) for step in ends(recorded)]
    within = common_pass([*own, *([in_frame(user, frame)] if user else [])])
    assert within is not None

    def position(step: Step) -> int:
        return next(outer.index for outer in step.chain() if outer.within is within)

    if not own and user:
        return Region(frame.source, within.statements, position(user), position(user))
    positions = [position(step) for step in own]
    return Region(frame.source, within.statements, min(positions), max(positions) + 1)


def union(one: Region, other: Region) -> Region:
    """One region of the same function that holds both."""
    while one.statements is not other.statements:
        if _depth(one) >= _depth(other):
            one = one.outward()
        else:
            other = other.outward()
    return replace(one, first=min(one.first, other.first), end=max(one.end, other.end))


def _depth(region: Region) -> int:
    ancestors = region.source.index.ancestors(region.opener)
    return sum(isinstance(node, ast.stmt) for node in ancestors)


def on_whole_lines(region: Region) -> Region:
    """Widen the region until a `with` line can go before it."""
    document, index = region.source.document, region.source.index
    while not document.starts_line(region.statements[0]) or isinstance(
        index.parent[region.opener], ast.ClassDef
    ):
        region = region.outward()
    first, end = region.first, region.end
    while not document.starts_line(region.statements[first]):
        first -= 1
    while end > first and not document.ends_line(region.statements[end - 1]):
        end += 1
    region = replace(region, first=first, end=end)
    for node in chain.from_iterable(map(syntax.exits, region.body)):
        if isinstance(node, ast.expr):
            message = "the block would stay open across a yield or an await"
            raise Refusal("RT205", message, Place(region.source, node))
    return region


def refuse_unrecorded(frame: Frame, recorded: Iterable[Step]) -> None:
    """A block in `frame` does not record another thread, nor a module that is already imported."""
    for below in {step.within.frame: None for step in recorded}:
        for inner in below.chain():
            if inner is frame:
                break
            place = inner.called_in.place if inner.called_in else None
            if inner.entered is Entered.THREAD:
                raise Refusal("RT202", "part of the forward pass is built in a thread", place)
            is_generator = inner.function and syntax.bindings(inner.function.node).yields
            if is_generator and not (place and isinstance(place.node, ast.With)):
                raise Refusal("RT205", "part of the forward pass runs in a generator", place)
            if inner.entered is Entered.IMPORT:
                raise Refusal("RT213", "part of the forward pass is built by an import", place)
