"""The gradients that a call differentiates again, and whether a tape can go back through them."""

from collections.abc import Callable, Iterator

from migrate.analysis.entries import Analysis
from migrate.analysis.trace import GradientCall
from migrate.analysis.values import (
    CONTROL_FLOW,
    Kind,
    Node,
    Trait,
    ancestors,
)
from migrate.plan import outside_code
from migrate.plan.flow import LOOPS, Flow, place_of, traits_of
from migrate.plan.records import Refusal
from migrate.plan.runtime import may_be_tf1


def refuse(
    analysis: Analysis,
    flow: Flow,
    flow_of: Callable[[GradientCall], Flow],
    is_migrated: Callable[[GradientCall], bool],
) -> Trait:
    """Check the gradients that this call differentiates again; return the control flow met."""
    met = flow.traits & CONTROL_FLOW
    is_tf1 = may_be_tf1(analysis.project, flow.call.run)
    for node in (node for node in flow.path if node.gradient or node.traits):
        inner = node.gradient
        if Trait.TAPED in node.traits and is_tf1 and traits_of(ancestors([node])) & LOOPS:
            raise Refusal("RT209", "a higher derivative goes through control flow", place_of(node))
        if inner is None and Trait.LEGACY not in node.traits:
            continue
        if inner and inner.name == "hessians":
            raise Refusal("RT209", "a Hessian is differentiated again", place_of(node))
        crossed = traits_of(_crossed(flow_of(inner), flow_of) if inner else ancestors([node]))
        if _may_cross_outside_ops(node, flow_of):
            crossed |= Trait.UNSEEN
        if crossed & (
            CONTROL_FLOW | Trait.FUNCTION | Trait.UNRECORDED | Trait.UNSEEN | Trait.OVERRIDE
        ):
            if not (inner and is_migrated(inner)):
                message = "the path crosses a symbolic gradient of a loop, branch or function"
                raise Refusal("RT210", message, place_of(node))
            third = any(other.gradient for other in flow_of(inner).path)
            if is_tf1 and (crossed & LOOPS or (third and crossed & Trait.BRANCH)):
                message = "a higher derivative goes through control flow"
                raise Refusal("RT209", message, place_of(node))
        met |= crossed & CONTROL_FLOW
    if flow.call.name == "hessians" and (met or any("max_pool" in n.label for n in flow.path)):
        # Through max pooling it is tf.hessians that is wrong, but the numbers would still change.
        raise Refusal("RT209", "the Hessian goes through control flow or max pooling")
    return met


def _may_cross_outside_ops(gradient: Node, flow_of: Callable[[GradientCall], Flow]) -> bool:
    """A caller out of sight may have built part of what it goes back through, with anything."""
    if gradient.gradient:
        return bool(outside_code.inputs(flow_of(gradient.gradient)))
    supplied = (node for node in ancestors([gradient]) if node.foreign_since is not None)
    return any(node.kind is not Kind.VARIABLE for node in supplied)


def _crossed(flow: Flow, flow_of: Callable[[GradientCall], Flow]) -> Iterator[Node]:
    seen, pending = {flow}, [flow]
    while pending:
        for node in pending.pop().path:
            yield node
            if node.gradient and (inner := flow_of(node.gradient)) not in seen:
                seen.add(inner)
                pending.append(inner)
