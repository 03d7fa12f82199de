"""The report as one page that needs no other file and no network."""

import math
import re
from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from importlib import resources
from typing import Any, NamedTuple

from jinja2 import Environment, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from pygments.lexers.python import PythonLexer
from pygments.token import Token

from migrate.report import wording
from migrate.report.console import count, printable
from migrate.report.output import MARK
from migrate.report.records import Hunk, Report, Verdict

_TOKEN_CLASSES = {
    Token.Keyword: "k",
    Token.Operator.Word: "k",
    Token.Comment: "c",
    Token.String: "s",
    Token.Number: "n",
    Token.Name.Function: "f",
    Token.Name.Class: "f",
    Token.Name.Decorator: "f",
}
_LEXER = PythonLexer(stripnl=False, ensurenl=False)
_LONGEST_HIGHLIGHTED = 1000
_FILES_CHARTED = 8
_DECADES = 6
"""The plot runs from a millionth of the tolerance to a million times it."""


class _Dot(NamedTuple):
    verdict: Verdict
    kind: str
    site: int | None
    position: float
    """From 0 to 100, with the tolerance at 50."""


def render(report: Report) -> str:
    folder = resources.files("migrate.report") / "page"
    template, style, script = (
        (folder / f"page.{suffix}").read_text(encoding="utf-8") for suffix in ("html", "css", "js")
    )
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: (
            value if isinstance(value, Markup) else printable(str(value), "\t\n")
        ),
    )
    recipes = MarkdownIt(
        "commonmark", {"html": False, "highlight": lambda code, *_: _highlighted_block(code)}
    )
    environment.filters |= {
        "python": _highlighted,
        "prose": _prose,
        "rows": _rows,
        "count": count,
        "recipe": lambda text: Markup(recipes.render(text)),
        "slug": lambda words: re.sub(r"\W+", "-", words),
    }
    by_file: dict[str, Counter[str]] = defaultdict(Counter)
    for site in report.sites:
        by_file[site.place.path][wording.status(site, report)] += 1
    # The bars go by status, so that a rewrite which a run refuted is not drawn as a success.
    outcomes = list(report.totals)
    in_order = sorted(report.sites, key=lambda site: outcomes.index(site.outcome))
    hunks_by_file = defaultdict(list)
    for index, hunk in enumerate(report.hunks):
        hunks_by_file[hunk.path, hunk.applied].append((index, hunk))
    return environment.from_string(template).render(
        report=report,
        wording=wording,
        mark=MARK,
        style=Markup(style),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        by_file=by_file,
        by_status=Counter(wording.status(site, report) for site in in_order),
        failed=[index for index, site in enumerate(report.sites) if wording.has_failed(site)],
        hunks_by_file=hunks_by_file,
        file_numbers={path: number for number, path in enumerate(by_file)},
        charted=sorted(by_file.items(), key=lambda pair: -pair[1].total())[:_FILES_CHARTED],
        by_code=Counter(code for site in report.sites for code in site.codes),
        dots=sorted(_dots(report), key=lambda dot: (dot.verdict.proved, -dot.position)),
    )


def _dots(report: Report) -> Iterator[_Dot]:
    for index, site in enumerate(report.sites):
        if site.verdict:
            yield _Dot(site.verdict, "", index, _position(site.verdict))
    if run := report.run:
        for kind, found in (("weight gradient", run.weight_gradients), ("upgrade", run.upgrade)):
            yield from (_Dot(verdict, kind, None, _position(verdict)) for verdict in found)


def _position(verdict: Verdict) -> float:
    if not verdict.error or not verdict.tolerance:
        return 100 if verdict.error else 0
    decades = math.log10(verdict.error) - math.log10(verdict.tolerance)
    return round(50 + 50 * max(-1, min(1, decades / _DECADES)), 1)


def _prose(text: str) -> Markup:
    """Messages put names between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def _highlighted_block(code: str) -> str:
    return "\n".join(map(_highlighted, code.splitlines()))


def _highlighted(line: str) -> Markup:
    """Each line by itself, as a hunk may begin inside a string."""
    line = printable(line, keep="\t")
    content = line.lstrip()
    return Markup(line[: len(line) - len(content)] + _tokens(content))


@cache
def _tokens(content: str) -> str:
    if len(content) > _LONGEST_HIGHLIGHTED:
        return str(escape(content))
    pieces = []
    for _, token, text in _LEXER.get_tokens_unprocessed(content):
        name = _token_class(token)
        pieces.append(f'<b class="{name}">{escape(text)}</b>' if name else str(escape(text)))
    return "".join(pieces)


@cache
def _token_class(token: Any) -> str | None:
    return next((name for kind, name in _TOKEN_CLASSES.items() if token in kind), None)


def _rows(hunk: Hunk) -> Markup:
    """The bulk of a large page, so it is written here and not by the template."""
    rows, numbers = [], [hunk.old_start, hunk.new_start]
    for old, new in hunk.rows:
        is_indented = old is not None and new is not None and old.strip() == new.strip()
        kind = "same" if old == new else "moved" if is_indented else "changed"
        cells = []
        for side, (line, tag) in enumerate(((old, "del"), (new, "ins"))):
            if line is None:
                cells.append('<span class="gap"></span>')
                continue
            tag = "span" if old == new else tag
            # The indentation stands apart, so that a line which wraps stays in its block.
            content = line.lstrip(" \t")
            indentation = f"<u>{line.removesuffix(content)}</u>" if content != line else ""
            code = f"<code>{indentation}<span>{_highlighted(content)}</span></code>"
            cells.append(f"<{tag}><i>{numbers[side]}</i>{code}</{tag}>")
            numbers[side] += 1
        rows.append(f'<div class="{kind}">{"".join(cells)}</div>')
    return Markup("\n".join(rows))
