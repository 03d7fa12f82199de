"""Every code that retape prints, from the codes.md pages and the rules of `check`."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from migrate.errors import RetapeError

_PAGES = ("codes.md", "symbolic/codes.md")
_SECTION = re.compile(
    r"^### (RT\d+): ([^\n]+)\n+(.*?)(?=^##|^# Diagnostic|\Z)", re.MULTILINE | re.DOTALL
)
_NEXT_STEP = re.compile(r"^Next: (.+?)\.$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Diagnostic:
    title: str
    text: str
    next_step: str


@cache
def _from_pages() -> dict[str, Diagnostic]:
    package = Path(__file__).parent
    page = "".join(package.joinpath(name).read_text(encoding="utf-8") for name in _PAGES)
    return {
        code: Diagnostic(title, text.strip(), " ".join(_NEXT_STEP.findall(text)[0].split()))
        for code, title, text in _SECTION.findall(page)
    }


@cache
def every_diagnostic() -> dict[str, Diagnostic]:
    from migrate.checks.rules import RULES  # `migrate` does without them

    rules = {rule.code: Diagnostic(rule.title, rule.text, rule.next_step) for rule in RULES}
    return dict(sorted((_from_pages() | rules).items()))


def next_step(code: str) -> str:
    return (_from_pages().get(code) or every_diagnostic()[code]).next_step


def catalogue() -> str:
    return "\n".join(f"{code}  {entry.title}" for code, entry in every_diagnostic().items())


def explain(code: str) -> str:
    entry = every_diagnostic().get(code.upper())
    if entry is None:
        raise RetapeError(f"there is no code {code!r}; `retape explain` lists them")
    return f"{code.upper()}: {entry.title}\n\n{entry.text}"
