"""What a program does that works only on ref variables: a feed, say, overrides no resource."""

import ast
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from migrate.analysis.graph_state import variables_named
from migrate.analysis.project import Project, Source
from migrate.analysis.switch_effects import is_snapshot
from migrate.analysis.trace import Place, Reliance, Run
from migrate.analysis.values import Graph, Node, Trait, candidates
from migrate.plan.flow import Flow, descendants, differentiated, place_of, sources_of
from migrate.plan.records import Hazard

_REF_TYPE = re.compile(rb"['\"](VariableV2|(float|int)\d+_ref)['\"]")


@lru_cache(maxsize=1024)
def on_one_variable(project: Project, run: Run) -> list[Reliance]:
    """Each variable that would change its kind, with the first thing that relies on it."""
    found: dict[Node, Reliance] = {}
    for reliance in (*run.relied_on, *_overwritten(run), *_fetched_from_saved_graph(project, run)):
        if not reliance.variable.traits & (Trait.REF | Trait.RESOURCE):
            found.setdefault(reliance.variable, reliance)
    return list(found.values())


def on_any_variable(flow: Flow, runs: Iterable[Run]) -> Iterator[Hazard]:
    """What relies on refs, where it is not known which."""
    for run in runs:
        yield from run.ref_semantics
    if assigned := flow.first_with(Trait.ASSIGNED):
        yield "computes with the result of an assignment", place_of(assigned)
    yield from _in_the_text(flow.call.run)


@lru_cache(maxsize=1024)
def _in_the_text(run: Run) -> list[Hazard]:
    what = "differentiates with respect to a variable's value"
    snapshots = filter(is_snapshot, sources_of(run.calls))
    tests = (found for source in run.sources for found in _tests_for_refs(source))
    return [*((what, place_of(node)) for node in snapshots), *tests]


@lru_cache(maxsize=1024)
def _tests_for_refs(source: Source) -> list[Hazard]:
    """Code that picks variables out by their op's type or their dtype would find none."""
    found: list[Hazard] = []
    if _REF_TYPE.search(source.raw) and b"VarHandleOp" not in source.raw:
        for text in source.index.strings:
            node: ast.AST = text
            while not isinstance(node, (ast.Compare, ast.stmt)):
                node = source.index.parent[node]
            if isinstance(node, ast.Compare) and _REF_TYPE.match(repr(text.value).encode()):
                found.append((f"looks for the type {text.value!r}", Place(source, text)))
    for word in filter(source.contains, ("_is_ref_dtype", "RefVariable")):
        for read in source.index.reads.get(word, ()):
            is_made = getattr(source.index.parent[read], "func", None) is read
            if isinstance(read, ast.expr) and not is_made:
                found.append((f"tests for `{word}`", Place(source, read)))
    return found


def _overwritten(run: Run) -> list[Reliance]:
    """As in spectral normalisation: the backward pass sees a ref variable's new value."""
    if not run.awaited:
        return []
    behind = differentiated(run)
    sources = sources_of(run.calls)
    path = descendants([*sources, *(node for node in run.variables if node.trainable)], behind)
    last_wait = max((node.time for node in behind if Trait.UPDATE in node.traits), default=0)
    first_use: dict[Node, int] = {}
    for op in (node for node in path if node.is_op):
        for used in (n for given in op.inputs for n in candidates(given)):
            first_use[used] = min(op.time, first_use.get(used, op.time))
    return [r for time, r in run.awaited if first_use.get(r.variable, time) < time < last_wait]


def _fetched_from_saved_graph(project: Project, run: Run) -> Iterator[Reliance]:
    """A saved meta graph takes its resource variables to scripts that import no code of ours."""
    what = "fetches a variable of the saved graph by its name"
    for source in project.containing("import_meta_graph") if run.saved_graphs else ():
        for text in source.index.strings if source.parsed else ():
            if str(text.value).endswith(":0"):
                for variable in variables_named(str(text.value), run, Graph()):
                    yield Reliance(variable, what, Place(source, text))
