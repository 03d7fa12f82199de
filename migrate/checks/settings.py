"""Which rules apply: options, `[tool.retape]` in pyproject.toml, and `noqa` comments."""

import io
import re
import tokenize
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from migrate.analysis.trace import Place
from migrate.checks.rules import RULES
from migrate.errors import RetapeError
from migrate.source.document import last_line

_CODES = frozenset(rule.code for rule in RULES)
_NOQA = re.compile(r"#\s*noqa\b(?:\s*:\s*((?:[A-Z]+\d+[,\s]*)+))?", re.IGNORECASE)


@dataclass
class Settings:
    """An option replaces the setting of the same name."""

    select: Sequence[str] | None = None
    ignore: Sequence[str] | None = None
    _codes: dict[Path, frozenset[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _expand(self.select or (), "--select")
        _expand(self.ignore or (), "--ignore")

    def codes_for(self, folder: Path) -> frozenset[str]:
        """The nearest pyproject.toml that has a [tool.retape] decides."""
        if folder not in self._codes:
            self._codes[folder] = self._choose(folder)
        return self._codes[folder]

    def _choose(self, folder: Path) -> frozenset[str]:
        path = folder / "pyproject.toml"
        table = _read(path)
        if table is None and folder.parent != folder and not (folder / ".git").exists():
            return self.codes_for(folder.parent)
        table = table or {}
        select = table.get("select", ["RT"]) if self.select is None else self.select
        ignore = table.get("ignore", []) if self.ignore is None else self.ignore
        # A code that is asked for by name on the command line is wanted.
        wanted = _CODES.intersection(_words(self.select or ())) if not self.ignore else ()
        return _expand(select, path) - _expand(ignore, path).difference(wanted)


def _read(path: Path) -> dict[str, list[str]] | None:
    try:
        raw = path.read_bytes() if path.is_file() else b""
        if b"retape" not in raw:
            return None
        import tomllib

        table = tomllib.loads(raw.decode("utf-8-sig")).get("tool", {}).get("retape")
    except (OSError, ValueError, AttributeError) as error:
        raise RetapeError(f"cannot read {path}: {error}") from None
    if table is None:
        return None
    if not isinstance(table, dict) or not {"select", "ignore"}.issuperset(table):
        raise RetapeError(f"{path}: [tool.retape] takes only `select` and `ignore`")
    for key, codes in table.items():
        if not (isinstance(codes, list) and all(isinstance(code, str) for code in codes)):
            raise RetapeError(f"{path}: `{key}` in [tool.retape] must be a list of codes")
    return table


def _words(given: Sequence[str]) -> list[str]:
    return re.findall(r"[^,\s]+", ",".join(given).upper())


def _expand(given: Sequence[str], origin: object) -> frozenset[str]:
    found: set[str] = set()
    for prefix in _words(given):
        if not (codes := {code for code in _CODES if code.startswith(prefix)}):
            raise RetapeError(f"{origin}: no rule has the code {prefix!r}; see `retape explain`")
        found |= codes
    return frozenset(found)


def is_silenced(code: str, place: Place) -> bool:
    """Whether a comment on the first or last line of the place says `noqa` for the code."""
    lines = place.source.document.lines
    for line in {lines[place.node.lineno - 1], lines[last_line(place.node) - 1]}:
        for match in _NOQA.finditer(_comment(line) if "noqa" in line.lower() else ""):
            if match[1] is None or code.startswith(tuple(_words([match[1]]))):
                return True
    return False


def _comment(line: str) -> str:
    with suppress(tokenize.TokenError, SyntaxError):  # a line may leave a bracket open
        for token in tokenize.generate_tokens(io.StringIO(f"((((({line.strip()}").readline):
            if token.type == tokenize.COMMENT:
                return token.string
    return ""
