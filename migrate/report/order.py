"""The order in which to tackle what is left."""

from collections import defaultdict
from collections.abc import Mapping

from migrate.report.model import Message
from migrate.source.document import Location

# After a small edit or a wider path, another run of retape does the rest.
_QUICK = {"RT105", "RT107", "RT212", "RT215", "RT216", "RT218", "RT219", "RT220"}
_WAITING = {"RT108", "RT210"}


def steps(left: Mapping[int, tuple[Location, Message]]) -> dict[str, list[int]]:
    """Group the keys by code: what others wait for, quick fixes, the rest, and what waits."""
    awaited = {reason.location for _, reason in left.values() if reason.code in _WAITING}
    groups: dict[str, list[int]] = defaultdict(list)
    for key, (_, reason) in left.items():
        groups[reason.code].append(key)

    def rank(code: str) -> tuple[bool, bool, bool, int, str]:
        is_awaited = any(left[key][0] in awaited for key in groups[code])
        return code in _WAITING, not is_awaited, code not in _QUICK, -len(groups[code]), code

    return {
        code: sorted(groups[code], key=lambda key: left[key][0] not in awaited)
        for code in sorted(groups, key=rank)
    }
