"""The ops between the sources and the targets of one execution of a call."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter

from migrate.analysis import variables
from migrate.analysis.project import Source
from migrate.analysis.trace import GradientCall, Place, Run, Step
from migrate.analysis.values import NO_TRAITS, Kind, Node, Trait, aliases, ancestors, candidates

LOOPS = Trait.LOOP | Trait.QUIET_LOOP


@dataclass(eq=False)
class Flow:
    call: GradientCall
    behind: dict[Node, None]
    """The targets and everything that they are computed from."""
    sources: dict[Node, None] = field(default_factory=dict)
    """The sources, and every node that one of them may be."""
    twins: dict[Node, list[Node]] = field(default_factory=dict)
    path: dict[Node, None] = field(default_factory=dict)
    """Every op that the tape must record."""
    uses: dict[Node, list[Node]] = field(default_factory=lambda: defaultdict(list))
    """For each of `sources`, the first ops on its paths."""

    @cached_property
    def traits(self) -> Trait:
        return traits_of(self.path)

    @cached_property
    def traits_behind(self) -> Trait:
        """Those of all that the call involves, on the path or not."""
        return traits_of(self.behind) | traits_of(self.sources)

    @cached_property
    def steps(self) -> list[Step]:
        return list({node.step: None for node in self.path if node.step})

    @property
    def files(self) -> set[Source]:
        """The files whose text decides what this call needs."""
        callers = (frame.source for frame in self.call.frame.chain())
        return {*callers, *(node.source for node in self.behind)}

    def first_with(self, traits: Trait, but: Container[Node] = ()) -> Node | None:
        if not self.traits & traits:
            return None
        found = (node for node in self.path if node.traits & traits and node not in but)
        return min(found, key=lambda node: node.time, default=None)


def traits_of(nodes: Iterable[Node]) -> Trait:
    total = NO_TRAITS
    for traits in {node.traits for node in nodes}:
        total |= traits
    return total


def place_of(node: Node) -> Place | None:
    return Place(node.source, node.at) if node.at else None


def follow(call: GradientCall) -> Flow:
    flow = Flow(call, ancestors(call.targets))
    late = _late_inputs(call, flow.behind)
    flow.behind |= ancestors(late)
    consumers = _consumers(flow.behind, late)
    made = call.run.variables[: call.variables_so_far]
    reusable = [v for v in made if v in flow.behind] if "reuse" in call.run.keywords_seen else []
    # A name that holds x or f(x) is the source in one case or the other, never in both. So the
    # ops from x to f(x) are on no path, unless the target is reached around the name.
    chosen = [root for root in call.sources if len(root.may_be) > 1 and not root.is_op]
    chosen = [root for root in chosen if root in flow.behind and not variables.is_variable(root)]
    for root in chosen:
        _spread(
            flow,
            [root],
            _consumers(ancestors([*call.targets, *late], stop=root), late, root),
            reusable,
        )
    _spread(flow, [root for root in call.sources if root not in chosen], consumers, reusable)
    return flow


def _late_inputs(call: GradientCall, behind: Iterable[Node]) -> dict[Node, list[Node]]:
    """Each lost tensor that comes from a source, with the ops that may have used it."""
    found: dict[Node, list[Node]] = {}
    lost = [(time, nodes) for time, nodes in call.run.lost if time < call.time]
    earlier = ancestors(node for _, nodes in lost for node in nodes)
    same = aliases(call.sources) if earlier else []
    shared = [n for n in earlier if Trait.SHARED in n.traits and "reuse" in call.run.keywords_seen]
    namesakes = {(n.label, n.trainable): n for n in same if Trait.SHARED in n.traits}
    same += [twin for source in namesakes.values() for twin in variables.twins(source, shared)]
    same += [node for node in earlier if node.foreign_since is not None]  # they may, too
    derived = descendants(same, earlier)
    when = attrgetter("time")
    ops = sorted((op for op in behind if op.is_op and _computes(op)), key=when) if derived else []
    for time, nodes in lost:
        for node in (node for node in nodes if node in derived and node not in found):
            found[node] = ops[bisect_right(ops, time, key=when) :]
    return found


def sources_of(calls: Iterable[GradientCall]) -> list[Node]:
    return aliases(source for call in calls for source in call.sources)


def differentiated(run: Run) -> dict[Node, None]:
    """All that any call or optimiser of the run may go back through."""
    targets = [node for call in run.calls for node in call.targets]
    return ancestors([*targets, *(node for _, nodes in run.optimised for node in nodes)])


def descendants(roots: Iterable[Node], among: Collection[Node]) -> dict[Node, None]:
    """Those of `among` that are roots, or are computed from one."""
    found = {root: None for root in roots if root in among}
    for node in sorted(among, key=lambda node: node.time) if found else ():
        if not found.keys().isdisjoint(node.inputs):
            found[node] = None
    return found


def _computes(op: Node) -> bool:
    return op.kind is not Kind.VARIABLE and op.foreign_since is None


def _consumers(
    nodes: Iterable[Node], late: dict[Node, list[Node]], stop: Node | None = None
) -> dict[Node, list[Node]]:
    consumers: dict[Node, list[Node]] = defaultdict(list)
    consumers |= {node: list(users) for node, users in late.items()}
    for node in nodes:
        for other in () if node is stop else node.inputs:
            consumers[other].append(node)
    return consumers


def _spread(
    flow: Flow, roots: list[Node], consumers: dict[Node, list[Node]], reusable: list[Node]
) -> None:
    same = dict.fromkeys(aliases(roots))
    others = [variable for variable in reusable if variable not in same]
    for node in list(same) if others else ():
        if twins := variables.twins(node, others):
            flow.twins[node] = twins
            same |= dict.fromkeys(twins)
    flow.sources |= same
    taken = defaultdict(set)  # of a list that is only a source through some of its items
    for node in same:
        for other in node.may_be:
            taken[other].add(node.index)
    # With `[x, tf.cast(x)]`, x is a source in its own right, and not only as what the cast may be.
    named = {member for root in roots for member in candidates(root)}
    pending: list[Node] = []
    for source in same:
        indexes = {None} if source in roots else taken[source]
        seen = {
            node
            for node in consumers.get(source, ())
            if (node in same and source in node.may_be and not (node.is_op and source in named))
            or (
                node.index is not None
                and source in node.may_be
                and not {None, node.index} & indexes
            )
        }
        reached = [node for node in consumers.get(source, ()) if node not in seen]
        while reached:
            node = reached.pop()
            if node.is_op:
                flow.uses[source].append(node)
                pending.append(node)
            elif node not in seen:
                seen.add(node)
                reached += consumers.get(node, ())
    visited = set(pending)
    while pending:
        node = pending.pop()
        if node.is_op:
            flow.path[node] = None
        fresh = [other for other in consumers.get(node, ()) if other not in visited]
        visited.update(fresh)
        pending += fresh
