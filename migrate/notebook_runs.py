"""Lets `python NOTEBOOK.ipynb` stand as a command: in the scratch copies, the file is a script.

The harness then speaks of the script's lines, which are turned back into cells here.
"""

import ast
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from equivalence.launch import is_interpreter
from equivalence.scratch import Tree
from equivalence.verdicts import SiteRef, Verdict, Verification
from migrate.analysis.project import Source
from migrate.errors import RetapeError

# What a kernel would have seen to. A plot must not wait for its window to be closed.
_PRELUDE = """
__import__("os").chdir(__import__("os").path.dirname(__file__))
__import__("os").environ["MPLBACKEND"] = "Agg"
__import__("builtins").display = print
get_ipython = __import__("unittest.mock").mock.MagicMock()  # so its magics are left out too
"""


def notebook_of(command: Sequence[str], root: Path) -> Path | None:
    """The notebook that the command runs, relative to the root."""
    if len(command) < 2 or not is_interpreter(command[0]) or not command[1].endswith(".ipynb"):
        return None
    path = Path(os.path.realpath(root / command[1]))
    if not path.is_relative_to(root):
        raise RetapeError(f"the notebook {command[1]} is not inside {root}")
    return path.relative_to(root)


class Export:
    """One version of a notebook as a script. Magics and shell lines are left out."""

    def __init__(self, tree: Tree, name: Path) -> None:
        self._name = name.as_posix()
        source = Source(tree.root / name, tree.replaced.get(self._name))
        if problem := source.problem_of_note(is_named=True):
            raise RetapeError(f"cannot run {name}: {problem.cause}")
        document, prelude = source.document, ast.parse(_PRELUDE).body
        # Any cell may import from __future__, but in a script that comes first.
        futures = [s for s in document.tree.body if getattr(s, "module", "") == "__future__"]
        rest = [statement for statement in document.tree.body if statement not in futures]
        text = ast.unparse(ast.Module([*futures, *prelude, *rest], []))
        self.tree = Tree(tree.root, {**tree.replaced, self._name: text.encode()}, self._name)
        self._calls: dict[tuple[int, int, int], ast.Call] = {}
        self._lines: dict[int, SiteRef] = {}
        script = ast.parse(text).body[len(futures) + len(prelude) :]
        for old, new in zip(_landmarks(rest), _landmarks(script), strict=True):
            at = document.locate(old)
            place = SiteRef(self._name, at.line, at.line, 0, False, at.cell or 0)
            self._lines.setdefault(new.lineno, place)
            if isinstance(new, ast.Call):
                self._calls.setdefault((place.cell, at.line, at.column), new)
        self._sites: dict[SiteRef, SiteRef] = {}

    def in_script(self, site: SiteRef) -> SiteRef:
        if site.path != self._name:
            return site
        call = self._calls[site.cell, site.line, site.column]
        moved = SiteRef(site.path, call.lineno, call.lineno, call.col_offset + 1, site.migrated)
        self._sites[moved] = site
        return moved

    def in_cells(self, site: SiteRef) -> SiteRef:
        if site in self._sites or site.path != self._name or site.line not in self._lines:
            return self._sites.get(site, site)
        return replace(self._lines[site.line], migrated=site.migrated)

    def restore(self, run: Verification) -> Verification:
        def restored(verdicts: Iterable[Verdict]) -> tuple[Verdict, ...]:
            return tuple(replace(v, site=self.in_cells(v.site)) for v in verdicts)

        return replace(
            run,
            verdicts=restored(run.verdicts),
            weight_gradients=restored(run.weight_gradients),
            upgrade=restored(run.upgrade),
            doubted=frozenset(map(self.in_cells, run.doubted)),
        )


def _landmarks(statements: list[ast.stmt]) -> list[ast.stmt | ast.Call]:
    nodes = (node for statement in statements for node in ast.walk(statement))
    return [node for node in nodes if isinstance(node, ast.stmt | ast.Call)]
