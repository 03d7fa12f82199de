"""Sources that are among several results of one call, whose inside no tape can watch."""

import ast
import re

from migrate.analysis import syntax
from migrate.analysis.tf_names import BODY_LOOPS
from migrate.analysis.values import Node, Trait, candidates
from migrate.plan.flow import Flow

_UNROLLS = re.compile(r"static_\w*rnn|\w+_(seq2seq|decoder)|model_with_buckets")
"""Each step's output may be computed from the one before."""
_HAS_NESTED_STATE = re.compile(r"\w*(LSTM\w*Cell|MultiRNNCell|Wrapper)")
"""An LSTM's h is computed from its c, and a stack's layer from the one below."""


def have_hidden_paths(flow: Flow, source: Node) -> bool:
    """Whether the call that made the source may have gone on to compute with it."""
    if Trait.SIDE_BY_SIDE in source.traits:
        return False
    if not source.is_op or source.foreign_since is not None or source.is_item:
        return False
    if source.label == "dynamic_rnn":  # its outputs and its state leave the loop side by side
        return False
    # `logits, layers = network(x)`: one item is the source, and another leads to the target.
    items = _items(source, flow.sources)
    wanted = {node.index for node in items} - {None}
    if _UNROLLS.fullmatch(source.label):
        return True
    if isinstance(source.at, ast.Call) and _are_several_wanted(flow, source, wanted):
        return True
    for node in flow.behind if items else ():
        is_wanted = node in flow.sources or (node.is_item and node.index in wanted)
        if not is_wanted and node.is_op and any(source in candidates(n) for n in node.inputs):
            return True
    return any(Trait.INNER in use.traits for use in flow.uses[source])


def _are_several_wanted(flow: Flow, result: Node, wanted: set[int | None]) -> bool:
    """Whether results are sources together, of which one may be computed from another."""
    if _HAS_NESTED_STATE.fullmatch(result.label):
        is_start = isinstance(result.at, ast.Call) and "_state" in syntax.text(result.at.func)
        return wanted != {0} and not is_start
    is_whole = not wanted and result.label.endswith(("Model", "_model"))
    return len(wanted) > 1 or (is_whole and bool(_items(result, flow.behind)))


def _items(whole: Node, among: dict[Node, None]) -> list[Node]:
    return [node for node in among if node.is_item and whole in candidates(node.inputs[0])]


def idle_in_a_loop(flow: Flow) -> Node | None:
    """Once a gradient reaches a v1 loop, those of its results that it does not reach get zeros."""
    for body in flow.call.run.bodies:
        idle = [node for node in body.outputs if node in flow.sources and node not in flow.behind]
        if idle and body.name in BODY_LOOPS and any(node in flow.behind for node in body.outputs):
            return idle[0]
    for rnn in (n for n in flow.sources if n.label == "dynamic_rnn" and n in flow.behind):
        for state in (node for node in _items(rnn, flow.sources) if node.index != 0):
            parts = [node for node in flow.behind if state in node.inputs]
            if not parts or any(node.is_item or Trait.INNER in node.traits for node in parts):
                return state
    return None
