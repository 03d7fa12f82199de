"""Compares what the two programs' Python code did: what it fed, loaded, printed and saved.

As long as the new version has got from TensorFlow every value that the original got, to the last
bit, and its random generators are in the same state, it has no reason to do anything else.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from equivalence.probe.recording import Exchange, Recording
from equivalence.probe.values import compare

_NUMBER = re.compile(r"(?<![\w.])-?(?:\d+\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+|\bnan\b|\binf\b)")
_ARRAY = re.compile(r"\[[][#,]+")
_CLOCK = re.compile(
    r"(?:time|elapsed|took|eta|duration|sec|speed|fps)[^\d\n]{0,16}[\d.:e+-]+|\d+:\d\d[\d:.]*"
    r"|[\d.]+ ?(?:[mun]?s|secs?|seconds?|min|minutes?|[kmg]i?b|\w+/s\w*)\b",
    re.IGNORECASE,
)
_PRINTED_TOLERANCE = 1e-3
_PRINTED_FLOOR = 1e-6
_SHOWN = 70
_UNSEEN = ", unless values from an earlier run, which eager code does not show, are the cause"


@dataclass(frozen=True)
class Departure:
    scope: str
    calls: frozenset[int]
    detail: str
    is_certain: bool
    follows_a_gradient: bool
    """Python had been handed a gradient by then."""


def departures(old: Recording, new: Recording) -> Iterator[Departure]:
    """The first in each test, or in the program if it is not a test suite."""
    scopes: dict[str, list[Exchange]] = defaultdict(list)
    for exchange in new.exchanges:
        scopes[exchange.scope].append(exchange)
    has_ended = any(exchange.last for exchange in new.exchanges)
    for scope, exchanges in itertools.groupby(old.exchanges, lambda exchange: exchange.scope):
        found = _Port(old, new, scopes[scope]).first_departure(list(exchanges), has_ended)
        if found is not None:
            yield found


class _Port:
    """What the new version did within one scope."""

    def __init__(self, old: Recording, new: Recording, exchanges: list[Exchange]) -> None:
        self._old, self._new = old, new
        followed = list(itertools.takewhile(lambda each: each.got is not None, exchanges))
        self._is_whole = len(followed) == len(exchanges)
        exchanges = exchanges[: len(followed) + 1]
        self._by_use = {tuple(use): exchange for exchange in exchanges for use in exchange.uses}
        self._got = {name for exchange in followed for name in exchange.got or ()}
        self._given = {name for exchange in exchanges for name in exchange.given or ()}
        self._saved = {name for exchange in exchanges for name in exchange.saved}
        self._has_feeds = any(exchange.uses and exchange.in_session for exchange in exchanges)
        self._generators = {exchange.generators for exchange in exchanges}
        self._printed = _by_words(exchanges)
        self._is_eager = not any(exchange.in_session for exchange in exchanges)

    def first_departure(self, exchanges: list[Exchange], has_ended: bool) -> Departure | None:
        reached = [i for i, each in enumerate(exchanges) if self._counterpart(each) is not None]
        if not (has_ended and self._is_whole):
            exchanges = exchanges[: max(reached, default=-1) + 1]
        handed: set[int] = set()
        misprinted, doubt = self._misprinted(exchanges), ""
        for exchange in exchanges:
            if exchange.generators not in self._generators:
                return None
            for detail, is_certain in self._differences(exchange, bool(handed), misprinted):
                calls = handed or {call for call, _ in exchange.uses}
                facts = detail + doubt, is_certain and not doubt, bool(handed)
                return Departure(exchange.scope, frozenset(calls), *facts)
            if exchange.got is None:
                return None
            if not self._got.issuperset(exchange.got):
                if exchange.uses or not self._is_eager:
                    return None
                doubt = _UNSEEN
            handed.update(exchange.handed)
        return None

    def _counterpart(self, exchange: Exchange) -> Exchange | None:
        return next(filter(None, (self._by_use.get(tuple(use)) for use in exchange.uses)), None)

    def _misprinted(self, exchanges: list[Exchange]) -> set[str]:
        """Lines are held against their like, and in order unless the port added or dropped one."""
        found = set()
        for words, lines in _by_words(exchanges).items():
            others = [numbers for _, numbers in self._printed.get(words, [])]
            for turn, (text, numbers) in enumerate(lines):
                candidates = [others[turn]] if len(others) == len(lines) else others
                if candidates and not any(_are_close(numbers, other) for other in candidates):
                    found.add(text)
        return found

    def _differences(
        self, exchange: Exchange, has_gradient: bool, misprinted: set[str]
    ) -> Iterator[tuple[str, bool]]:
        for text in exchange.printed if has_gradient else ():
            if text in misprinted:
                shown = " ".join(text.split())
                shown = shown if len(shown) <= _SHOWN else f"{shown[:_SHOWN]}..."
                yield (
                    f"the new version prints other numbers where the original prints {shown!r}",
                    True,
                )
        counterpart = self._counterpart(exchange)
        if exchange.kept and self._has_feeds and (has_gradient or counterpart):
            for name in exchange.given or ():
                yield from self._missing(name, "feeds", has_gradient)
        for name in exchange.saved if has_gradient else ():
            yield from self._missing(name, "saves", is_needed=False)
        if counterpart is not None and counterpart.stray:
            yield counterpart.stray[0], counterpart.stray[1]

    def _missing(self, name: str, verb: str, is_needed: bool) -> Iterator[tuple[str, bool]]:
        """If the new version did not feed or save this array of the original's."""
        own = self._given if verb == "feeds" else self._saved
        if name in own:
            return
        wanted = self._old.load(name)
        kept = (self._new.load(other) for other in sorted(own) if self._new.holds(other))
        alike = [compare(wanted, x.astype(wanted.dtype)) for x in kept if x.shape == wanted.shape]
        closest = min(alike, key=lambda comparison: comparison.severity, default=None)
        if closest is not None and closest.problem:
            yield f"the new version {verb} other values: {closest.problem}", True
        elif closest is None and is_needed and wanted.size > 1:
            yield f"only the original {verb} an array of shape {wanted.shape}", False


def _by_words(exchanges: list[Exchange]) -> dict[str, list[tuple[str, list[str]]]]:
    """Each printed line with its numbers that are not times. An array counts as one word."""
    lines = defaultdict(list)
    for text in (text for exchange in exchanges for text in exchange.printed):
        timeless = _CLOCK.sub("", text)
        words = _ARRAY.sub("#", "".join(_NUMBER.sub("#", timeless).split()))
        lines[words].append((text, _NUMBER.findall(timeless)))
    return lines


def _are_close(old: list[str], new: list[str]) -> bool:
    if len(old) != len(new):
        return False
    finite = [abs(float(number)) for number in old if number[-1] not in "nf"]
    slack = max(_PRINTED_TOLERANCE * max(finite, default=0.0), _PRINTED_FLOOR)
    return all(
        a == b or abs(float(a) - float(b)) <= slack + 1.5 * _last_digit(a, b)
        for a, b in zip(old, new, strict=True)
    )


def _last_digit(*numbers: str) -> float:
    """What the last digit of the more precise number is worth, since rounding may flip it."""
    parts = (number.partition("e") for number in numbers)
    return min(10.0 ** (min(int(e or 0), 300) - len(m.partition(".")[2])) for m, _, e in parts)
