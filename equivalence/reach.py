"""Tells which files a command cannot load, so that a run does not wait for the calls in them.

It goes by words and not by imports, and gives up wherever a name may be computed.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from equivalence.launch import is_interpreter

_LOADERS = re.compile(
    r"\b(__import__|exec\w{0,3}|imp|importlib|pkgutil|pydoc|runpy|pytest|unittest|nose"
    r"|subprocess|os\.system|popen)\b"
)


def out_of_reach(command: Sequence[str], root: Path, files: Iterable[Path]) -> set[Path]:
    """Empty unless the command is `python SCRIPT`, with a script among the files."""
    unseen = {path for path in files if path.suffix == ".py"}
    if len(command) < 2 or not is_interpreter(command[0]) or root / command[1] not in unseen:
        return set()
    by_name = defaultdict(list)
    for path in unseen:
        by_name[path.parent.name if path.stem == "__init__" else path.stem].append(path)
    pending = [root / command[1]]
    while pending:
        path = pending.pop()
        if path in unseen and os.access(path, os.R_OK):
            unseen.remove(path)
            text = path.read_text(encoding="utf-8", errors="replace")
            if _LOADERS.search(text):
                return set()
            words = set(re.findall(r"\w+", " ".join([text, *command[2:]])))
            pending += (found for word in words for found in by_name.pop(word, ()))
    return unseen
