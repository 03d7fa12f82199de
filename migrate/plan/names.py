"""Names for what the rewrite adds, and the name under which TensorFlow is already there."""

import ast
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, count

from migrate.analysis import syntax, tf_names
from migrate.analysis.project import Source
from migrate.analysis.trace import Step
from migrate.analysis.values import External, present
from migrate.plan.records import Insert, Plan

EVERYWHERE = (0, 2**62)


def first_free_statement(source: Source) -> ast.stmt:
    """The first statement that an import may go before."""

    def must_lead(statement: ast.stmt) -> bool:
        is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        return is_docstring or getattr(statement, "module", None) == "__future__"

    document = source.document
    return next(s for s in document.tree.body if not must_lead(s) and document.starts_line(s))


def _outermost_scope(source: Source, at: ast.AST) -> ast.AST:
    functions = [n for n in source.index.ancestors(at) if isinstance(n, syntax.Definition)]
    return functions[-1] if functions else source.document.tree


class Names:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._in_use: dict[ast.AST, set[str]] = {}
        self._given: dict[tuple[ast.AST, str], list[tuple[int, int]]] = defaultdict(list)
        self._imported: dict[Source, str] = {}

    def fresh(
        self, source: Source, at: ast.AST, wishes: Iterable[str], lines: tuple[int, int]
    ) -> str:
        """A name that the code around `at` does not use, and we do not within those lines."""
        scope = _outermost_scope(source, at)
        if scope not in self._in_use:
            is_module = isinstance(scope, ast.Module)
            self._in_use[scope] = (source.index if is_module else syntax.Index(scope)).names
        wishes = list(wishes)
        for name in chain(wishes, (f"{wishes[0]}_{number}" for number in count(2))):
            given = self._given[scope, name]
            is_live = any(start <= lines[1] and lines[0] <= end for start, end in given)
            if name not in self._in_use[scope] and not is_live:
                given.append(lines)
                return name
        raise AssertionError

    def tensorflow(self, step: Step) -> str:
        """An expression for TensorFlow that is good just before the statement."""
        imported = step.frame.source.index.imports
        spellings = self._spellings(step, step.start, imported) or self._spellings(step, step.start)
        return next(iter(spellings), None) or self._import(step.frame.source)

    def compat_v1(self, source: Source, after: Step | None) -> str:
        spellings = self._spellings(after, after.end) if after else {}
        direct = (name for name, module in spellings.items() if module.endswith(".v1"))
        return (
            next(direct, None) or f"{next(iter(spellings), None) or self._import(source)}.compat.v1"
        )

    def _spellings(self, step: Step, time: int, among: Iterable[str] = ()) -> dict[str, str]:
        environment = step.within.environment
        found = {}
        for name in among or (name for outer in environment.chain() for name in outer.scope.slots):
            values = present(environment.scope_of(name, time).get(name, time))
            modules = [value.name for value in values if isinstance(value, External)]
            is_root = all(tf_names.canonical(module) == "tensorflow" for module in modules)
            if modules and len(modules) == len(values) and is_root:
                found[name] = min(modules, key=len)
        if (
            not found
            and "tf" in step.frame.source.index.reads
            and "tf" not in environment.scope_of("tf").slots
        ):
            return {"tf": "tensorflow"}  # from a star import or %run that is out of sight
        return dict(sorted(found.items(), key=lambda item: (item[0] != "tf", len(item[1]))))

    def _import(self, source: Source) -> str:
        if source not in self._imported:
            name = self.fresh(source, source.document.tree, ["tf", "tensorflow"], EVERYWHERE)
            line = "import tensorflow" + f" as {name}" * (name != "tensorflow")
            edits = self._plan.edits.setdefault(source, [])
            edits.insert(0, Insert(first_free_statement(source), (line,), after=False))
            self._imported[source] = name
        return self._imported[source]
