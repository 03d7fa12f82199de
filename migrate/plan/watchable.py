"""The expressions that hold a source at some point of a block, and that tape.watch accepts."""

import ast
from functools import cached_property
from itertools import chain

from migrate.analysis import syntax
from migrate.analysis.entries import Analysis
from migrate.analysis.trace import Step
from migrate.analysis.values import Box, Kind, Node, candidates
from migrate.plan import peek
from migrate.plan.peek import Moment
from migrate.plan.tapes import Use

_CONDITIONAL = (ast.If, ast.IfExp, ast.BoolOp, ast.Try, ast.For, ast.While, ast.comprehension)
Validity = dict[tuple[str, ast.stmt, bool, bool], bool]


class Checker:
    """Judges expressions for one execution of one block. `validity` keeps verdicts for all."""

    def __init__(self, analysis: Analysis, use: Use, start: Step, validity: Validity) -> None:
        self.analysis, self.use, self.start, self.validity = analysis, use, start, validity
        self.moment, self.frame = Moment(start.within.environment, start.start), start.frame

    def accepts(self, text: str, anchor: Step, after: bool, own: bool = False) -> bool:
        """Whether tape.watch accepts the expression each time that this place is reached."""
        key = text, anchor.statement, after, own and self._always_reaches_call
        if key not in self.validity:
            node = ast.parse(text, mode="eval").body
            self.validity[key] = all(
                _is_watchable(
                    node, Moment(step.within.environment, step.end if after else step.start), key[3]
                )
                for step in self.analysis.trace.steps[anchor.statement]
                if step.completed or not after
            )
        return self.validity[key] and (key[3] or not self._is_guarded(text))

    def _between(self) -> list[ast.stmt]:
        """The statements from the start of the block to the call, if one function has both."""
        within = self.start.within
        tops = (step for step in self.use.step.chain() if step.within is within)
        top = next(tops, None) if self.use.step.frame is self.frame else None
        return within.statements[self.start.index : top.index + 1] if top else []

    @cached_property
    def _always_reaches_call(self) -> bool:
        """If so, whatever would make the watch fail would have made the call fail."""
        between, own = self._between(), self.use.step.statement
        exits = chain.from_iterable(map(syntax.exits, between))
        if not between or any(isinstance(node, ast.stmt) and node is not own for node in exits):
            return False
        above = set(self.frame.source.index.ancestors(self.use.site.call))
        inside = (node for node in syntax.own_nodes(between[-1:]) if node in above)
        return not any(isinstance(node, (*_CONDITIONAL, ast.Lambda)) for node in inside)

    def _is_guarded(self, text: str) -> bool:
        """Whether the code tests an outside value first, as it would if that could be None."""
        values = peek.look(ast.parse(text, mode="eval").body, self.moment) or []
        outside = [
            n
            for v in peek.snapshot(values, self.moment.time)
            if isinstance(v, Node)
            for n in candidates(v)
        ]
        if not any(n.foreign_since is not None and n.kind is Kind.UNKNOWN for n in outside):
            return False
        between = syntax.own_nodes(self._between())
        tests = (node.test for node in between if isinstance(node, (ast.If, ast.IfExp)))
        return any(ast.unparse(part) == text for test in tests for part in ast.walk(test))


def _is_watchable(node: ast.expr, moment: Moment, is_trusted: bool) -> bool:
    values = peek.look(node, moment)
    if values is None:
        return False
    if any(
        isinstance(value, Box) and (value.lazy or value.view_of is not None or value.kind is set)
        for value in values
    ):
        return False
    return is_trusted or all(
        isinstance(leaf, Node) and leaf.kind is not Kind.OBJECT
        for leaf in peek.snapshot(values, moment.time)
    )


def names(moment: Moment) -> dict[object, list[str]]:
    """For each node and each list's token, the expressions that are sure to hold it."""
    found: dict[object, list[str]] = {}
    for text, value in sorted(peek.named(moment), key=lambda pair: isinstance(pair[1], Box)):
        if isinstance(value, Node):
            found.setdefault(value, []).append(text)
        elif isinstance(value, Box):
            items = moment.contents(value)
            for key in (items.token, *(items.values if items.exact else ())):
                found.setdefault(key, []).append(text)
    return found
