"""Apply changes to spans of a text, where one change may lie inside another."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Change:
    start: int
    end: int
    produce: Callable[[Callable[[], str]], str]
    """Takes a function that gives the span's text with the changes inside it made."""


def insertion(position: int, text: str) -> Change:
    return Change(position, position, lambda _: text)


class Splicer:
    def __init__(self, text: str, changes: Iterable[Change]) -> None:
        self.text = text
        # At one position: insertions in the order given, then spans from the outside in.
        self.changes = sorted(changes, key=lambda c: (c.start, c.end > c.start, -c.end))
        self.starts = [change.start for change in self.changes]

    def render(self, start: int, end: int, skip: Callable[[Change], bool] = lambda _: False) -> str:
        """The span's text, with the changes that lie strictly within it or cover it exactly."""
        pieces, position = [], start
        for change in self.changes[bisect_left(self.starts, start) : bisect_left(self.starts, end)]:
            is_at_edge = change.start == change.end == start
            if change.start < position or change.end > end or is_at_edge or skip(change):
                continue

            def inside(change: Change = change) -> str:
                return self.render(change.start, change.end, lambda c: c is change or skip(c))

            pieces += [self.text[position : change.start], change.produce(inside)]
            position = change.end
        return "".join([*pieces, self.text[position:end]])
