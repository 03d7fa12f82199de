"""What callers out of sight supply to a target."""

import re

from migrate.analysis.values import (
    Node,
)
from migrate.plan.flow import Flow


def inputs(flow: Flow) -> list[Node]:
    """What outside code supplies to the target, and could have computed from a source."""
    born = [0 if n.foreign_since is not None else n.time for n in flow.sources if n.is_op]
    outside_sources = [node for node in flow.sources if node.foreign_since is not None]
    oldest = min(born, default=0)
    return [
        node
        for node in flow.behind
        if node.foreign_since is not None
        and node.foreign_since >= oldest
        and (node not in flow.sources or _stands_for_several(flow, node, outside_sources))
    ]


def _stands_for_several(flow: Flow, node: Node, outside_sources: list[Node]) -> bool:
    """One outside source may derive from another, unless it is the only one."""
    others = (other for other in outside_sources if other is not node)
    return any(other not in node.inputs and other in flow.call.sources for other in others)


def builds_forward_pass(flow: Flow) -> bool:
    """Whether the forward pass itself comes from a caller that is not in sight."""
    supplied = inputs(flow)
    is_finished = any(re.search("loss|cost", node.label) and not node.owned for node in supplied)
    return bool(supplied) and (not flow.path or is_finished)
