"""Sources that get None from a v1 loop or branch, and zeros from a v2 one.

A v2 loop or branch is one op, whose gradient has a value for all that the body uses.
"""

import ast
import re
from collections.abc import Iterable, Iterator

from migrate.analysis import syntax, variables
from migrate.analysis.trace import Run
from migrate.analysis.values import Kind, Node, Trait, aliases, candidates

_GIVE_NONE = re.compile(
    r"ceil|floor|floor_?div|one_hot|range|rint|round|to_int\d+|py_func|numpy_function|argsort"
    r"|categorical|multinomial|sequence_mask|is_(finite|inf|nan)|logical_\w+|reduce_(all|any)"
    r"|count_nonzero|in_top_k|searchsorted|non_max_suppression"
)
_OUTPUT_ONLY = re.compile(r"(Highway|OutputProjection|Attention\w*)Wrapper")
"""Wrappers with weights that the state may not depend on."""


def given_zeros(run: Run) -> Node | None:
    """A result of a loop or branch that uses a source, but not for the target."""
    if run.first_control_flow is None:
        return None
    bodies = {output: body for body in run.bodies for output in body.outputs}
    for targets, sources in _gradients(run):
        connected = _behind(targets, run.carried)
        own = (rnn for rnn in run.rnns_with_idle_weights if rnn in connected)
        if rnn := next(own, None) or _rnn_with_idle_weights(connected):
            return rnn
        crossed = {id(bodies[n]): n for n in connected if n in bodies}
        if not crossed:
            continue
        shared = [node for node in connected if Trait.SHARED in node.traits]
        shared = shared if "reuse" in run.keywords_seen else []
        idle = {n for n in aliases(sources) if n.is_op and n not in connected}
        idle = {node for node in idle if not variables.twins(node, shared)}
        seen: dict[Node, None] = {}
        for output in crossed.values() if idle else ():
            used = (node for _, nodes in bodies[output].used for node in nodes)
            if not idle.isdisjoint(_behind(used, {}, seen)):
                return output
    return None


def _gradients(run: Run) -> Iterator[tuple[Iterable[Node], Iterable[Node]]]:
    """The targets and sources of each call, and of each optimiser."""
    for call in run.calls:
        yield call.targets, call.sources
    for time, given in run.optimised:
        listed = [node for node in given if variables.is_variable(node)]
        trained = [node for node in aliases(listed) if node.trainable]
        trained = trained or [n for n in run.variables if n.trainable and n.time < time]
        yield [node for node in given if node not in listed], trained


def _behind(
    roots: Iterable[Node],
    carried: dict[Node, tuple[Node, ...]],
    found: dict[Node, None] | None = None,
) -> dict[Node, None]:
    """Add to `found` all that a gradient flows back to from the roots."""
    found = {} if found is None else found
    pending = list(roots)
    while pending:
        if (node := pending.pop()) not in found:
            found[node] = None
            pending += () if _gives_none(node) else carried.get(node, node.inputs)
    return found


def _gives_none(node: Node) -> bool:
    if node.label == "cast" and isinstance(node.at, ast.Call):
        dtypes = [*node.at.args[1:2], *(k.value for k in node.at.keywords if k.arg == "dtype")]
        return any(re.search(r"int\d|bool", syntax.text(dtype)) for dtype in dtypes)
    return _GIVE_NONE.fullmatch(node.label) is not None


def _rnn_with_idle_weights(connected: dict[Node, None]) -> Node | None:
    """One whose final state is used without its outputs, and may not depend on every weight."""
    for rnn in (node for node in connected if node.label.endswith("dynamic_rnn")):
        states = _users(rnn, connected)
        if not all(item.is_item and item.index == 1 for item in states):
            continue
        if "bidirectional" in rnn.label:
            states = [side for pair in states for side in _users(pair, connected) if side.is_item]
        cells = [n for n in _behind(_objects(rnn), {}) if n.kind is Kind.OBJECT]
        labels = {cell.label for cell in cells}
        if rnn.callbacks or any(map(_OUTPUT_ONLY.match, labels)):
            return rnn
        is_stack = "MultiRNNCell" in labels
        if is_stack and any(_may_skip_the_top(_users(state, connected)) for state in states):
            return rnn
    return None


def _may_skip_the_top(users: list[Node]) -> bool:
    """Whether only layers of a stack's state are taken, by number, and not as the last one."""
    keys = [syntax.text(u.at.slice) if isinstance(u.at, ast.Subscript) else "" for u in users]
    return bool(users) and all(
        user.is_item and (user.index is not None or re.fullmatch(r"-(?!1$)\d+", key))
        for user, key in zip(users, keys, strict=True)
    )


def _users(node: Node, among: Iterable[Node]) -> list[Node]:
    return [other for other in among if node in other.inputs]


def _objects(node: Node) -> list[Node]:
    return [n for given in node.inputs for n in candidates(given) if n.kind is Kind.OBJECT]
