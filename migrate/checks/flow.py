"""The ways from a gradient's sources to its target, and where a tape loses them.

The analysis links whatever may depend on whatever else. So a source is called lost only if even
that generous graph has no way that the tape can follow; the broken ways then say why.
"""

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property

from migrate.analysis.heap import Value
from migrate.analysis.values import (
    Box,
    Kind,
    Node,
    Trait,
    aliases,
    ancestors,
    is_data,
    leaves,
    nodes_in,
)
from migrate.checks.chain import Chain
from migrate.checks.nodes import closure, is_in_call, is_unseen, passed_on
from migrate.checks.observe.facts import INTACT, Break, Facts, argument_of
from migrate.checks.observe.tapes import Gradient

_LINEAR = ("reduce_sum", "reduce_mean", "add", "add_n", "sum", "mean")


class Flow:
    """One execution of a gradient call."""

    def __init__(self, gradient: Gradient, facts: Facts) -> None:
        self.gradient, self.facts, self.tape = gradient, facts, gradient.tape
        self.restart = self.tape.restart_before(gradient.time)
        self._breaks: dict[Node, Break] = {}
        self._graphs: dict[tuple[tuple[Node, ...], Break], dict[Node, list[Node]]] = {}

    def breaks(self, node: Node) -> Break:
        if node not in self._breaks:
            cut = self.facts.cuts.get(node, INTACT)
            is_forgotten = node.time < self.restart
            self._breaks[node] = cut | (
                Break.BEFORE if is_forgotten else self.tape.break_at(node.time)
            )
        return self._breaks[node]

    def inputs(self, node: Node, allowed: Break = INTACT) -> Iterable[Node]:
        """What a gradient would flow back to if these breaks were mended."""
        if Break.ASSIGNMENT in allowed and (copies := self.facts.assignments.get(node)):
            return (*node.inputs, *(c for c in copies if c.time < self.gradient.time))
        if node in self.facts.backward_reads and Break.BEFORE in self.breaks(node):
            return ()  # the gradient that an earlier tape gave is meant as a constant
        return node.inputs if self.breaks(node) in allowed else passed_on(node)

    @cached_property
    def behind(self) -> dict[Node, None]:
        """All that the target is computed from, recorded or not."""
        return ancestors(self.gradient.targets)

    @cached_property
    def recorded(self) -> dict[Node, None]:
        """All that the tape may be able to follow back from the target."""
        return closure(self.gradient.targets, self.inputs)

    @cached_property
    def model_calls(self) -> list[Node]:
        """The recorded calls of a Keras model or layer, or of what may be one."""
        facts = self.facts
        calls = (
            n for n in self.recorded if n in facts.model_calls or is_unseen(n) or is_in_call(n)
        )
        return [n for n in calls if not self.breaks(n) and not _is_loss(facts, n)]

    def may_read_weights(self, node: Node) -> bool:
        is_model = node in self.facts.model_calls or is_unseen(node) or Trait.INNER in node.traits
        return (
            is_model
            and not _is_loss(self.facts, node)
            and Break.PREDICTION not in self.breaks(node)
        )

    @cached_property
    def backward_reads(self) -> dict[Node, None]:
        """What the backward ops of an inner gradient may read, recorded or not."""
        inner = (node for node in self.recorded if not self.breaks(node))
        return ancestors(filter(None, map(self.facts.backward_reads.get, inner)))

    def ways(
        self, roots: Iterable[Node], allowed: Break, ends: Iterable[Node] | None = None
    ) -> dict[Node, None]:
        """The nodes on the ways from the roots to the target, oldest first."""
        users = self._users(tuple(ends or self.gradient.targets), allowed)
        found = closure((root for root in roots if root in users), users.__getitem__)
        return dict.fromkeys(sorted(found, key=lambda node: node.time))

    def _users(self, ends: tuple[Node, ...], allowed: Break) -> dict[Node, list[Node]]:
        """All that lies behind the ends, each with what reads it. The sources share this."""
        if (ends, allowed) not in self._graphs:
            users = self._graphs[ends, allowed] = {node: [] for node in ends}
            pending = list(users)
            while pending:
                for other in self.inputs(node := pending.pop(), allowed):
                    if other not in users:
                        users[other] = []
                        pending.append(other)
                    users[other].append(node)
        return self._graphs[ends, allowed]

    def may_track(self, node: Node, time: int, is_no_variable: bool = False) -> bool:
        """Whether the tape may be following the node by then."""
        tape, facts = self.tape, self.facts
        watched = [watch.watched for watch in tape.watches_at(time)]
        if any(is_data(leaf) for value in watched for leaf in leaves([value], time, keys=False)):
            return True  # the analysis has lost sight of what is watched
        known = set(aliases(n for n in nodes_in(watched, time) if not _are_siblings(n, node)))
        behind = closure([node], self.inputs)
        if not known.isdisjoint(behind):
            return True
        if is_no_variable:
            return False
        read = (other for n in behind if n.is_op and not self.breaks(n) for other in n.inputs)
        return tape.watches_variables and any(
            facts.may_be_variable(other, trainable_only=True) for other in (node, *read)
        )

    @cached_property
    def terms(self) -> list[Node]:
        """The parts that the target is a weighted sum of."""

        def summands(node: Node) -> Iterable[Node]:
            operator = getattr(node.at, "op", None)
            is_sum = node.label in _LINEAR or isinstance(operator, (ast.Add, ast.Sub, ast.USub))
            is_scaled = isinstance(operator, ast.Mult) and len(node.inputs) == 1
            is_plain = node not in self.facts.cuts and Break.BEFORE not in self.breaks(node)
            return node.inputs if is_plain and (is_sum or is_scaled) else ()

        return [node for node in closure(self.gradient.targets, summands) if not summands(node)]

    @cached_property
    def chains(self) -> list[Chain]:
        sources = argument_of(self.gradient.call, 1, "sources", "source", "xs")
        found = {
            node: Chain(self, node, piece, value is node)
            for piece in (self._pieces(sources) if sources else ())
            if (value := self.gradient.values.get(piece))
            for node in self._members(value)
            if (self.gradient.call, node) not in self.facts.meant_none
        }
        return list(found.values())

    def _pieces(self, expression: ast.expr) -> Iterator[ast.expr]:
        is_box = isinstance(self.gradient.values.get(expression), Box)
        if is_box and isinstance(expression, (ast.List, ast.Tuple, ast.Dict, ast.BinOp)):
            parts = getattr(expression, "values", None) or ast.iter_child_nodes(expression)
            for part in parts:
                if isinstance(part, ast.expr):
                    yield from self._pieces(part)
        else:
            yield expression.value if isinstance(expression, ast.Starred) else expression

    def _members(self, value: Value) -> list[Node]:
        found = leaves([value], self.gradient.time, keys=False)
        return [leaf for leaf in found if isinstance(leaf, Node)]


def _are_siblings(one: Node, other: Node) -> bool:
    """Whether they are two different outputs of one op, such as tf.split."""
    if one.inputs != other.inputs or [node.kind for node in one.inputs] != [Kind.LIST]:
        return False
    return (
        one.is_item
        and other.is_item
        and None not in (one.index, other.index)
        and one.index != other.index
    )


def _is_loss(facts: Facts, call: Node) -> bool:
    return any(".losses." in facts.keras_names.get(node, "") for node in call.inputs)
