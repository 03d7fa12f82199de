"""Ops that tf.gradients never visits, but on which a tape raises.

A tape goes back from the target through all that it recorded, also where that leads to no source.
"""

import ast

from migrate.analysis import syntax
from migrate.analysis.values import CONTROL_FLOW, NO_TRAITS, Node, Trait
from migrate.plan.flow import Flow, descendants, place_of, traits_of
from migrate.plan.records import Refusal
from migrate.plan.tapes import Tape, Use

# They pass floats on, and have neither a gradient function nor a mark that they need none.
_WITHOUT_GRADIENT = frozenset(
    """PreventGradient adjust_contrast adjust_hue adjust_saturation bincount
    combined_non_max_suppression guarantee_const lu prevent_gradient random_contrast random_hue
    random_poisson random_saturation random_shuffle resize_area segment_prod shuffle
    sparse_reduce_max sparse_split unique unique_with_counts""".split()  # noqa: SIM905
)


def without_gradient(flow: Flow) -> list[Node]:
    return [n for n in flow.behind if n.label in _WITHOUT_GRADIENT and n not in flow.path]


def refuse(tape: Tape) -> None:
    """Call this once the tape's watches are known."""
    for use in tape.uses:
        flow = use.flow
        if not (suspects := without_gradient(flow)):
            continue
        for node in _recorded(tape, flow, suspects)[:1]:
            message = f"the block would record `{node.label}`, which has no gradient"
            raise Refusal("RT218", message, place_of(node))


def control_flow(tape: Tape, use: Use) -> Trait:
    """The loops and branches that the tape goes back through, off the path."""
    flow = use.flow
    suspects = [n for n in flow.behind if n.traits and n.traits & CONTROL_FLOW]
    suspects = [node for node in suspects if node not in flow.path]
    return traits_of(_recorded(tape, flow, suspects)) & CONTROL_FLOW if suspects else NO_TRAITS


def _recorded(tape: Tape, flow: Flow, suspects: list[Node]) -> list[Node]:
    bodies = {statement for recording in tape.recordings for statement in recording.region.body}

    def is_inside(node: Node) -> bool:
        return bool(node.step and any(step.statement in bodies for step in node.step.chain()))

    own = [other for other in tape.uses if other.flow.call.run is flow.call.run]
    watched = [source for other in own for source in other.flow.sources]
    watched += [n for n in flow.behind if tape.watches_variables and n.trainable]
    # A tape records on past a stop, where the analysis keeps no inputs.
    watched += [n for n in flow.behind if not n.inputs and _is_stop(n) and is_inside(n)]
    recorded = descendants(watched, flow.behind)
    return [node for node in suspects if node in recorded and is_inside(node)]


def _is_stop(node: Node) -> bool:
    return isinstance(node.at, ast.Call) and syntax.text(node.at.func).endswith("stop_gradient")
