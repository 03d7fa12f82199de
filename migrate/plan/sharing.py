"""Which calls share a tape, among those whose blocks would overlap.

One tape reads best. But a tape goes back to everything that it watches, whatever the call asks for,
and an eager run pays for that. So calls that have nothing in common get nested tapes.
"""

from migrate.analysis.trace import Step
from migrate.analysis.values import CONTROL_FLOW, Kind, Node, Trait
from migrate.plan import arguments, regions, side_paths
from migrate.plan.tapes import Form, Tape, Use

_DEEPEST = 3
_COMPOUND = CONTROL_FLOW | Trait.FUNCTION | Trait.UNSEEN | Trait.OVERRIDE | Trait.UNRECORDED


def share(tapes: list[Tape]) -> list[Tape]:
    """From a tape for each call to the tapes that are written."""
    own = [tape for tape in tapes if any(map(_stays_apart, tape.uses))]
    groups = _overlapping([tape for tape in tapes if not any(map(_stays_apart, tape.uses))])
    return own + [_merged(part) for group in groups for part in _parts(group)]


def _stays_apart(use: Use) -> bool:
    return arguments.needs_own_tape(use) or bool(side_paths.without_gradient(use.flow))


def _overlapping(tapes: list[Tape]) -> list[list[Tape]]:
    groups: list[list[Tape]] = []
    last: dict[int, tuple[list[Tape], regions.Region]] = {}
    for tape in sorted(tapes, key=lambda tape: tape.recordings[0].region.first):
        region = tape.recordings[0].region
        group, earlier = last.get(id(region.statements), ([], region))
        if group and earlier.overlaps(region):
            region = regions.union(earlier, region)
        else:
            groups.append(group := [])
        group.append(tape)
        last[id(region.statements)] = group, region
    return groups


def _merged(tapes: list[Tape]) -> Tape:
    first, *others = tapes
    recording = first.recordings[0]
    for other in others:
        first.uses += other.uses
        recording.region = regions.union(recording.region, other.recordings[0].region)
    return first


def _parts(group: list[Tape]) -> list[list[Tape]]:
    if len(group) == 1 or not all(_is_plain(use) for tape in group for use in tape.uses):
        return [group]
    # Tapes that watch every variable, or need passing down, gain nothing from being apart.
    parts: list[tuple[list[Tape], set[Node | None]]] = []
    for tape in group:
        ends: set[Node | None] = {None} if any(map(_has_hidden_source, tape.uses)) else set()
        for use in tape.uses:
            ends.update(use.flow.sources, use.flow.call.targets)
        related = [part for part in parts if not ends.isdisjoint(part[1])]
        parts = [part for part in parts if part not in related]
        members = [member for part in related for member in part[0]]
        parts.append(([*members, tape], ends.union(*(part[1] for part in related))))
    return [members for members, _ in parts] if len(parts) <= _DEEPEST else [group]


def _is_plain(use: Use) -> bool:
    cell_at = use.site.source.document.cell_at
    return (
        use.form is Form.NEARBY
        and not use.hops
        and not use.flow.traits & _COMPOUND
        and len({cell_at(step.statement.lineno) for step in _own_steps(use)}) == 1
    )


def _own_steps(use: Use) -> list[Step]:
    return [regions.in_frame(step, use.step.frame) for step in regions.ends(use.recorded)]


def _has_hidden_source(use: Use) -> bool:
    """Whether a source may be made in the block with no name there to watch it by."""
    start = min(step.start for step in _own_steps(use))
    return any(
        source.kind is Kind.VARIABLE or (source.step and source.step.frame is not use.owner)
        for source in use.flow.sources
        if source.time > start and source.is_op
    )
