"""Run the analysis on the code that leads to a tape, and keep what a rule can rely on."""

import ast
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise, takewhile

from migrate.analysis import syntax
from migrate.analysis.entries import analyse
from migrate.analysis.project import Project, Source
from migrate.analysis.trace import Entered, Place, Step
from migrate.checks.chain import Chain
from migrate.checks.flow import Flow
from migrate.checks.observe.lens import TapeLens
from migrate.checks.observe.tapes import Gradient
from migrate.checks.surroundings import Surroundings

# Under such a test, the arm that the analysis runs may be one that these values never reach.
_TESTS_THE_SORT = re.compile(r"Variable|trainable|eager|is_tensor|Tensor|ndarray|dtype|persistent")
_EXPECTS_AN_ERROR = re.compile(r"[rR]aises")
_USES_A_TAPE = re.compile(rb"GradientTape|[tT]ape\w*\.(gradient|(batch_)?jacobian)\(")
_STARTS = ("GradientTape", "gradient", "jacobian", "batch_jacobian")


class Evidence:
    def __init__(self, project: Project) -> None:
        self.project = project
        starts = list(self._starts())
        self._lens = TapeLens(start.node for start in starts)
        self.facts = self._lens.facts
        self.trace = analyse(Surroundings(project.tree, project.sources), self._lens, starts).trace
        self.tapes = list(self._lens.tapes.values())

    def sources_with(self, pattern: re.Pattern[bytes]) -> list[Source]:
        """The files under the given paths in which the pattern is found. No other is parsed."""
        selected = (
            s for s in self.project.sources.values() if s.path in self.project.tree.selected
        )
        return [source for source in selected if pattern.search(source.raw) and source.parsed]

    def _starts(self) -> Iterator[Place]:
        if any(b"GradientTape" in source.raw for source in self.project.sources.values()):
            for source in self.sources_with(_USES_A_TAPE):
                yield from (Place(source, call) for call in calls_of(source, _STARTS))

    @cached_property
    def flows(self) -> list[Flow]:
        """The executions of gradient calls of whose tape everything was seen."""
        return [
            Flow(gradient, self.facts)
            for tape in self.tapes
            if tape.is_followed and tape.blocks
            for gradient in tape.gradients
            if self._is_sure(gradient)
        ]

    @property
    def chains(self) -> Iterator[Chain]:
        return (chain for flow in self.flows for chain in flow.chains)

    def _is_sure(self, gradient: Gradient) -> bool:
        tape = gradient.tape
        resets = [step for step in tape.resets if step.start < gradient.time]
        return (
            # Between two calls from outside, anything may be done to a tape.
            Entered.FROM_OUTSIDE not in tape.calls_to(gradient.frame)
            and not any(tape.node.time < time < gradient.time for time, _ in tape.run.unseen_code)
            and all(map(self.is_reached, (tape.step, gradient.step)))
            and all(_always_precedes(step, gradient.step) for step in resets[-1:])
        )

    def was_run(self, node: ast.AST) -> bool:
        return node in self._lens.evaluated

    def is_reached(self, step: Step) -> bool:
        """False in an arm that the program may well not take with these values."""
        for inner, outer in pairwise(step.chain()):
            statement = outer.statement
            if isinstance(statement, ast.If) and inner.frame is outer.frame:
                taken = inner.within.statements is statement.body
                if self._lens.flags.get(outer, taken) != taken:
                    return False
                if _TESTS_THE_SORT.search(syntax.text(statement.test)):
                    return False
            if any(
                _EXPECTS_AN_ERROR.search(syntax.text(i.context_expr))
                for i in getattr(statement, "items", ())
            ):
                return False
        return True


def _always_precedes(earlier: Step, later: Step) -> bool:
    """Whether no test, loop or call that the later one is not under as well can skip it."""
    shared = {step.within for step in later.chain()}
    own = takewhile(lambda step: step.within not in shared, earlier.chain())
    parents = (step.within.parent for step in own)
    return all(parent and isinstance(parent.statement, ast.With) for parent in parents)


def calls_of(source: Source, words: Iterable[str]) -> Iterator[ast.Call]:
    """The calls of anything by one of these names, or imported from one."""
    index = source.index
    for name in (name for word in words for name in index.reads.get(word, [])):
        for use in index.reads.get(getattr(name, "asname", None) or "", [name]):
            if isinstance(call := index.parent[use], ast.Call) and call.func is use:
                yield call
