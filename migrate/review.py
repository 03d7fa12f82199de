"""Draw from the analysis what only a report needs. A run without --report never comes here."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache

from migrate.analysis import syntax
from migrate.analysis.entries import Analysis, Site
from migrate.analysis.project import Project, Source
from migrate.analysis.reach import is_public
from migrate.analysis.trace import Frame, Run, Step
from migrate.analysis.values import Kind
from migrate.plan.flow import follow
from migrate.plan.records import AddParameter, Plan
from migrate.report import graph_code
from migrate.report.model import Line, NewParameter, Outcome, Review, SiteResult
from migrate.source.document import Document, Location, last_line
from migrate.source.write import FileChange

# Obstacles for a tape alone: tf.gradients has no trouble with them inside a tf.function.
_ONLY_STOP_TAPES = {"RT201", "RT202", "RT205", "RT206", "RT209", "RT210", "RT212", "RT214", "RT215"}


def look_closer(
    analysis: Analysis, chosen: Plan, widest: Plan, results: Mapping[Site, SiteResult]
) -> Review:
    project = analysis.project
    sites = {result.location: site for site, result in results.items()}
    idioms = {
        source: list(graph_code.find(source))
        for path, source in project.sources.items()
        if path in project.tree.selected
    }
    places: dict[str, list[Location]] = {kind: [] for kind in graph_code.IDIOMS}
    for source, found in idioms.items():
        for kind, node in sorted(found, key=lambda pair: (pair[1].lineno, pair[1].col_offset)):
            places[kind].append(source.document.locate(node))
    graph_only = {
        source.index.function(node) for source, found in idioms.items() for _, node in found
    }
    traceable = cache(_traceable_frames)
    return Review(
        project.tree.root,
        tuple(_changes(widest)) if widest.rewritten - chosen.rewritten else (),
        lambda location: _involved(sites[location]),
        lambda location: _excerpt(project, location),
        tuple(_parameters(analysis, chosen, widest)),
        places,
        {
            result.location: function.name
            for site, result in results.items()
            if (function := _wrappable(site, result, traceable)) and function not in graph_only
        },
    )


def _changes(plan: Plan) -> Iterator[FileChange]:
    from migrate.edit.apply import apply  # LibCST is slow to import

    for source in sorted(plan.edits, key=lambda source: source.path):
        with suppress(Exception):  # --unsafe reports such a fault; here it costs one preview
            yield FileChange(source.path, source.raw, apply(source, plan.edits[source]))


def _excerpt(project: Project, location: Location) -> str:
    document = project.sources[location.path].document
    return document.lines[line_number(document, location) - 1].strip()


def line_number(document: Document, location: Location) -> int:
    """Counted through the whole document, where a location counts from the start of its cell."""
    first = next(cell.first_line for cell in document.cells if cell.number == location.cell)
    return first + location.line - 1


def _involved(site: Site) -> set[Line]:
    spans = {(site.source, site.call.lineno, last_line(site.call))}
    steps: set[Step] = set()
    for call in site.executions:
        for frame in call.frame.chain():
            if frame.call and frame.caller:
                spans.add((frame.caller.source, frame.call.lineno, last_line(frame.call)))
            if frame.function and isinstance(node := frame.function.node, syntax.Definition):
                spans.add((frame.source, node.lineno, max(node.lineno, node.body[0].lineno - 1)))
        steps.update(outer for step in follow(call).steps for outer in step.chain())
    spans |= {(step.frame.source, step.statement.lineno, step.statement.lineno) for step in steps}
    return {line for span in spans for line in _lines(*span)}


def _lines(source: Source, first: int, last: int) -> Iterator[Line]:
    cell = source.document.cell_at(first)
    for line in range(first, last + 1):
        yield source.path, cell.number, line - cell.first_line + 1


def _parameters(analysis: Analysis, chosen: Plan, widest: Plan) -> Iterable[NewParameter]:
    found = {}
    for plan in (widest, chosen):
        for source, edits in plan.edits.items():
            for edit in edits:
                if isinstance(edit, AddParameter):
                    function, owner = edit.function, source.index.parent[edit.function]
                    found[function] = NewParameter(
                        source.document.locate(function),
                        (f"{owner.name}." if isinstance(owner, ast.ClassDef) else "")
                        + function.name,
                        edit.name,
                        edit.optional,
                        function in analysis.open_functions
                        or is_public(analysis.project, source, function),
                        applied=plan is chosen,
                    )
    return sorted(found.values(), key=lambda p: (p.location.path, p.location.line))


def _wrappable(
    site: Site, result: SiteResult, traceable: Callable[[Run], set[Frame]]
) -> syntax.Definition | None:
    """The function around a manual call, if it could be traced just as it is."""
    function = site.source.index.function(site.call)
    if result.outcome is not Outcome.MANUAL or result.reasons[0].code not in _ONLY_STOP_TAPES:
        return None
    if not function or function.decorator_list or syntax.bindings(function).yields:
        return None
    nodes = list(syntax.own_nodes(function.body))
    # A tensor may only leave a tf.function as its result.
    leaks = syntax.bindings(function).declared_global or any(
        isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) for node in nodes
    )
    returns = any(isinstance(node, ast.Return) and node.value for node in nodes)
    fits = site.executions and all(call.frame in traceable(call.run) for call in site.executions)
    return function if returns and fits and not leaks else None


def _traceable_frames(run: Run) -> set[Frame]:
    """Those that make no variable, and build the whole forward pass of every call under them."""
    frames = {call.frame for call in run.calls}
    for variable in run.variables:
        frames.difference_update(variable.step.frame.chain() if variable.step else ())
    for call in run.calls:
        if around := frames.intersection(call.frame.chain()):
            flow = follow(call)
            is_plain = flow.steps and all(node.kind is not Kind.VARIABLE for node in flow.sources)
            holding = around.intersection(*(step.frame.chain() for step in flow.steps))
            frames -= around - holding if is_plain else around
    return frames
