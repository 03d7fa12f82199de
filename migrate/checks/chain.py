"""One source of one gradient call: whether the tape reaches it, and if not, what is to blame."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from migrate.analysis.values import Kind, Node, Trait, aliases
from migrate.checks.nodes import closure, is_unseen, passed_on
from migrate.checks.observe.facts import INTACT, Break, is_derived

if TYPE_CHECKING:
    from migrate.checks.flow import Flow

_PREDICTION, _NUMPY, _BEFORE = Break.PREDICTION, Break.NUMPY, Break.BEFORE
# Programs cut ways on purpose, for labels and fixed targets. So the explanation is the first
# of these under which a way exists; an op after the block is never on purpose.
_EXPLANATIONS = (
    INTACT,
    _PREDICTION,
    _PREDICTION | _NUMPY,
    _BEFORE,
    _BEFORE | _PREDICTION,
    _BEFORE | _PREDICTION | _NUMPY,
    _PREDICTION | _NUMPY | Break.ASSIGNMENT,
    _PREDICTION | _NUMPY | Break.DISCRETE,
)


@dataclass(eq=False)
class Chain:
    flow: Flow
    source: Node
    expression: ast.expr
    """The part of the call that gives the source."""
    is_whole: bool
    """The expression is the source, and not a container of it."""

    @cached_property
    def same(self) -> list[Node]:
        return aliases([self.source])

    @cached_property
    def is_variable(self) -> bool:
        return self.flow.facts.may_be_variable(self.source)

    @cached_property
    def is_ordinary(self) -> bool:
        """False for a source that no tape can follow, whatever the block does."""
        facts, source = self.flow.facts, self.source
        is_unfit = facts.is_array(source) or facts.is_symbolic(source) or facts.is_integer(source)
        return not is_unfit and facts.ref_variables.isdisjoint(self.same)

    @cached_property
    def predicted_by(self) -> Node | None:
        """The predict() in the block that gives both the source and what the target uses."""
        flow, source = self.flow, self.source
        is_output = is_derived(source) and not isinstance(source.at, (ast.BinOp, ast.UnaryOp))
        node = source.inputs[0] if is_output else None
        if node is None or node not in flow.facts.predictions or not flow.tape.block_at(node.time):
            return None
        return node if node in flow.behind else None

    @cached_property
    def is_tracked(self) -> bool:
        return self.flow.may_track(self.source, self.flow.gradient.time)

    @cached_property
    def is_linked(self) -> bool:
        """Whether there may be a way that the tape can follow, once the source is watched."""
        flow = self.flow
        if any(node in flow.recorded or node in flow.backward_reads for node in self.same):
            return True
        return any(
            Trait.LAZY in node.traits
            or (node.foreign_since or 0) > flow.tape.node.time
            or (self.is_variable and is_unseen(node) and not flow.breaks(node))
            for node in flow.recorded
        )

    @cached_property
    def roots(self) -> list[Node]:
        behind = self.flow.behind
        if self.source in behind and self.source.kind is not Kind.VARIABLE:
            return [self.source]
        if self.is_variable and not any(node in behind for node in self.same):
            # Code out of sight that the block calls is what uses the variable, if anything does.
            return [n for n in behind if is_unseen(n) and not self.flow.breaks(n)] or self.same
        return self.same

    @cached_property
    def allowed(self) -> Break:
        """The breaks that explain why the source is lost."""
        if self.is_linked:
            return INTACT
        found = (a | Break.AFTER for a in _EXPLANATIONS)
        return next((allowed for allowed in found if self.flow.ways(self.roots, allowed)), INTACT)

    @cached_property
    def dead_terms(self) -> dict[Node, None]:
        """The ways into terms of the sum that only a prediction depends on the source in.

        Such a term adds nothing to the gradient, so it is not there as a fixed target.
        """
        flow, found = self.flow, dict[Node, None]()
        if not any(flow.tape.block_at(node.time) for node in flow.facts.predictions):
            return found
        for term in flow.terms:
            behind = closure([term], lambda node: flow.inputs(node, Break.AFTER))
            may_read = self.is_variable and any(map(flow.may_read_weights, behind))
            if not may_read and behind.keys().isdisjoint(self.same):
                way = flow.ways(self.roots, Break.AFTER | Break.PREDICTION, [term])
                found |= {} if self._is_baseline(term, way) else way
        return found

    def _is_baseline(self, term: Node, way: Iterable[Node]) -> bool:
        """Whether it is there for something else to be compared with."""
        flow, facts = self.flow, self.flow.facts
        called = [facts.model_calls.get(node) for node in flow.model_calls]
        if any(facts.predictions[n].model in called for n in way if n in facts.predictions):
            return True
        onwards = flow.ways([term], Break.AFTER)
        subtractions = [n for n in onwards if isinstance(getattr(n.at, "op", None), ast.Sub)]
        is_residual = facts.is_array(term) and any(term in node.inputs for node in subtractions)
        return is_residual or bool(called and subtractions)

    @cached_property
    def way(self) -> dict[Node, None]:
        """The nodes that the gradient is meant to flow through."""
        return self.flow.ways(self.roots, self.allowed) | self.dead_terms

    def broken_by(self, why: Break) -> list[Node]:
        """The ops on the way that the tape cannot follow for this reason."""
        if why not in self.allowed and not self.dead_terms:
            return []
        return [node for node in self.ops if why in self.flow.breaks(node)]

    @cached_property
    def ops(self) -> list[Node]:
        """The nodes on the way that are computed from an earlier one."""
        way = self.way
        return [
            node
            for node in way
            if node.at and not (set(node.inputs) - set(passed_on(node))).isdisjoint(way)
        ] + [node for node in way if self.flow.facts.cuts.get(node) is Break.ASSIGNMENT]

    @cached_property
    def first_uses(self) -> list[Node]:
        """The ops on the way that read the source itself."""
        faces = set(self.roots)
        for node in self.way:
            if not faces.isdisjoint(passed_on(node)):
                faces.add(node)
        return [node for node in self.ops if not faces.isdisjoint(node.inputs)]

    @cached_property
    def doubt(self) -> Node | None:
        """An op on a further way, which may be cut on purpose or by a second mistake.

        If it is a mistake, mending the rest would turn None into a wrong number.
        """
        if self.is_linked and self.is_tracked:
            return None
        flow = self.flow
        for term in flow.terms:
            # A term from before the block adds nothing, so it is not there as a fixed target.
            is_early = term.at and term.is_op and flow.breaks(term) is _BEFORE
            if is_early and term not in self.roots and flow.ways(self.roots, _BEFORE, [term]):
                return term
        doubtful = _NUMPY if self.is_variable else _NUMPY | _BEFORE
        wider = flow.ways(self.roots, self.allowed | doubtful | Break.AFTER)
        further = (n for n in wider if n not in self.way and n.at and not passed_on(n))
        for node in further:
            # What is done to a prediction that supplies fixed targets makes no difference.
            is_idle = all(flow.facts.is_array(n) and n not in self.way for n in node.inputs)
            is_fixed_target = node in flow.facts.predictions
            if flow.breaks(node) & doubtful and not (is_idle or is_fixed_target):
                return node
        return self._lone_prediction()

    def _lone_prediction(self) -> Node | None:
        """A prediction from the source in a block that calls no model, so it may be the model."""
        flow = self.flow
        if self.is_variable or flow.model_calls or not flow.facts.predictions:
            return None
        wider = flow.ways(self.roots, self.allowed | _PREDICTION)
        further = (n for n in wider if n in flow.facts.predictions and n not in self.way)
        return next((node for node in further if flow.tape.block_at(node.time)), None)
