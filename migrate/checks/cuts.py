"""What the rules for a cut chain share: the first op on each way that cuts it."""

from collections.abc import Iterator

from migrate.analysis.values import Node
from migrate.checks.chain import Chain
from migrate.checks.evidence import Evidence
from migrate.checks.observe.facts import Break, argument_of, place_of
from migrate.checks.rule import Finding, quote


def first_cuts(evidence: Evidence, why: Break) -> Iterator[tuple[Chain, Node]]:
    for chain in evidence.chains:
        expects_none = argument_of(chain.flow.gradient.call, 3, "unconnected_gradients")
        if chain.is_linked or not chain.is_ordinary or expects_none:
            continue
        # A collection may hold fewer variables than the analysis takes it to.
        if any(c.is_linked and c.expression is chain.expression for c in chain.flow.chains):
            continue
        cuts, beyond = set(chain.broken_by(why)), set[Node]()
        for node in chain.way:
            is_first = beyond.isdisjoint(node.inputs)
            if node in cuts and is_first:
                yield chain, node
            if node in cuts or not is_first:
                beyond.add(node)


def finding(chain: Chain, cut: Node, because: str) -> Finding:
    return Finding(
        f"the gradient for {quote(chain.expression)} is lost, because {because}",
        chain.flow.gradient.place,
        place_of(cut),
        "the chain breaks here",
    )
