"""Every code that retape prints, read from the one page that defines them: codes.md."""

from __future__ import annotations

import re
from dataclasses import dataclass
from importlib import resources

from migrate.errors import RetapeError

_SECTION = re.compile(r"^### (RT\d+): ([^\n]+)\n+(.*?)(?=^##|\Z)", re.MULTILINE | re.DOTALL)
_NEXT_STEP = re.compile(r"^Next: (.+?)\.$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Diagnostic:
    title: str
    text: str
    next_step: str


def _read() -> dict[str, Diagnostic]:
    page = resources.files("migrate").joinpath("codes.md").read_text(encoding="utf-8")
    return {
        code: Diagnostic(title, text.strip(), " ".join(_NEXT_STEP.findall(text)[0].split()))
        for code, title, text in _SECTION.findall(page)
    }


DIAGNOSTICS = _read()


def catalogue() -> str:
    return "\n".join(f"{code}  {entry.title}" for code, entry in DIAGNOSTICS.items())


def explain(code: str) -> str:
    entry = DIAGNOSTICS.get(code.upper())
    if entry is None:
        raise RetapeError(f"there is no code {code!r}; `retape explain` lists them")
    return f"{code.upper()}: {entry.title}\n\n{entry.text}"
