"""Spell out a tape: its `with` blocks, its watches, and the calls that use it."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from migrate.analysis import graph_state, syntax
from migrate.analysis.entries import Analysis, Site
from migrate.analysis.project import Project
from migrate.analysis.trace import Place, Step
from migrate.analysis.values import Kind
from migrate.plan import arguments, cuts, grouping, holders, side_paths, translation
from migrate.plan.carrying import WISHES, Carrier
from migrate.plan.names import EVERYWHERE, Names
from migrate.plan.records import Block, Code, Insert, Plan, Refusal
from migrate.plan.regions import Region, on_whole_lines
from migrate.plan.tapes import Form, Recording, Tape, Use
from migrate.source.document import first_line, last_line


@dataclass
class Writer:
    analysis: Analysis
    plan: Plan
    names: Names
    carrier: Carrier
    gated: set[Site]

    def __post_init__(self) -> None:
        self.translated: set[Site] = set()
        self.pending_watches: list[tuple[ast.stmt, bool, str, Step, list[str]]] = []

    def name(self, tape: Tape) -> None:
        if tape.constructor:
            project = self.analysis.project
            free = (
                name
                for name in (*WISHES, "recording_tape", "retape_tape")
                if not _has_attribute(project, name)
            )
            tape.name = next(free)
            return
        region = tape.recordings[0].region
        ends = [region.step_of(use.step, use.owner).statement for use in tape.uses if use.owner]
        lines = first_line(region.opener), max(map(last_line, [*ends, *region.body]))
        if any(use.form is Form.NEARBY and use.hops for use in tape.uses):
            lines = EVERYWHERE
        wishes = ("tape", "inner_tape") if tape.recordings[0].is_nested else WISHES
        tape.name = self.names.fresh(region.source, region.opener, wishes, lines)

    def write(self, tape: Tape) -> None:
        side_paths.refuse(tape)
        first = tape.recordings[0].region
        tensorflow = self._tensorflow(first.opener)
        for cut, name in cuts.cut(tape, tensorflow):
            self.plan.add(first.source, cut)
            tape.inner_watches = [
                w
                for w in tape.inner_watches
                if (w.step.statement, w.expression) != (cut.statement, name)
            ]
        options = ["persistent=True"] * grouping.is_persistent(tape)
        options += ["watch_accessed_variables=False"] * (not tape.watches_variables)
        if tape.constructor:
            source, method, step = tape.constructor
            made = f"{self.names.tensorflow(step)}.GradientTape({', '.join(options)})"
            line = f"{syntax.parameters(method)[0].arg}.{tape.name} = {made}"
            start = method.body[ast.get_docstring(method) is not None :] or method.body
            if not source.document.starts_line(start[0]):
                raise Refusal("RT218", "the constructor's body is on the line of its `def`")
            self.plan.add(source, Insert(start[0], (line,), after=False))
        for recording in tape.recordings:
            is_made_here = recording is tape.recordings[0] and not tape.constructor
            made = f"{tensorflow}.GradientTape({', '.join(options)}) as {tape.name}"
            self._record(
                tape, recording, made if is_made_here else tape.expression(recording.holder)
            )
        self._watch_inside(tape)
        for use in tape.uses:
            self.call(use, tape)

    def _tensorflow(self, statement: ast.stmt) -> str:
        return self.names.tensorflow(self.analysis.trace.steps[statement][0])

    def _record(self, tape: Tape, recording: Recording, manager: str) -> None:
        region, own = recording.region, tape.expression(recording.holder)
        prelude, creator = self._creator(recording, own)
        watched = recording.watches
        listed = watched[0] if len(watched) == 1 else f"[{', '.join(watched)}]"
        opening: tuple[str, ...] = (f"{own}.watch({listed})",) if watched else ()
        closing = self._hoist(tape, recording) if recording.hoists else ()
        if not (region.body or opening or closing):
            opening = ("pass",)
        pieces = list(_by_cell(tape, recording, bool(closing)))
        for piece in pieces:
            _refuse_hiding_output(piece)
            header = f"with {manager}{creator}:"
            ending = closing if piece is pieces[-1] else ()
            block = Block(
                piece.statements, piece.first, piece.end, header, prelude, opening, ending
            )
            self.plan.add(region.source, block)
            manager, prelude, opening = own, (), ()

    def _creator(self, recording: Recording, tape: str) -> tuple[tuple[str, ...], str]:
        """The lines that define a variable creator, and what puts it in force."""
        watches, uncaches = recording.watches_new_variables, recording.uncaches_new_variables
        if not (watches or uncaches):
            return (), ""
        region = recording.region
        wish = "make_watched_variable" if watches else "make_uncached_variable"
        name = self.names.fresh(region.source, region.opener, [wish], EVERYWHERE)
        lines = [f"def {name}(make, **options):"]
        if uncaches:
            lines += [
                "\t# A tape does not see reads that a loop has cached.",
                '\toptions["caching_device"] = None',
            ]
        if watches:
            lines += [
                "\tvariable = make(**options)",
                f"\t{tape}.watch(variable)",
                "\treturn variable",
            ]
        else:
            lines += ["\treturn make(**options)"]
        return (*lines, ""), f", {self._tensorflow(region.opener)}.variable_creator_scope({name})"

    def _hoist(self, tape: Tape, recording: Recording) -> tuple[Code, ...]:
        site = recording.hoists
        assert site is not None
        statement = recording.region.statements[recording.region.end]
        lines = first_line(statement), last_line(statement)
        own, tensorflow = tape.expression(recording.holder), self._tensorflow(statement)
        self.translated.add(site)
        if site.function == "hessians":
            slopes = self.names.fresh(site.source, statement, ["first_derivative"], lines)
            ops = (op for use in tape.uses for uses in use.flow.uses.values() for op in uses)
            is_sparse = any("gather" in op.label or "embedding" in op.label for op in ops)
            line, replacement = translation.hessians(site, own, tensorflow, slopes, is_sparse)
            self.plan.add(site.source, replacement)
            return (line,)
        target = self.names.fresh(site.source, statement, ["target", "gradient_target"], lines)
        self._translate(site, own, target)
        return ((f"{target} = ", arguments.expressions(site)["ys"]),)

    def _watch_inside(self, tape: Tape) -> None:
        places: dict[tuple[ast.stmt, bool, str], tuple[Step, dict[str, None]]] = {}
        for watch in tape.inner_watches:
            self.carrier.carry(watch.carried_by, tape.name)
            own = (
                self.carrier.parameter
                if watch.carried_by
                else tape.expression(watch.recording.holder)
            )
            is_at_start = not watch.after and watch.step.statement is watch.recording.region.opener
            if not (is_at_start and watch.expression in watch.recording.watches):
                key = watch.step.statement, watch.after, own
                places.setdefault(key, (watch.step, {}))[1][watch.expression] = None
        self.pending_watches += [(*key, step, list(texts)) for key, (step, texts) in places.items()]

    def call(self, use: Use, tape: Tape | None) -> None:
        """Rewrite the call itself, and pass the tape to it."""
        if use.form is Form.PASSED:
            self.carrier.carry(use.carriers, tape.name if tape else None)
            own = self.carrier.parameter
        else:
            assert tape is not None
            holder = use.holder and holders.holder_in(use.step.frame, use.step, use.holder)
            own = tape.expression(holder or "")
        if use.site not in self.translated:
            if use.site.function == "hessians":
                raise Refusal(
                    "RT218", "tf.hessians is not in a statement of its own after the forward pass"
                )
            self.translated.add(use.site)
            self._translate(use.site, own, None)

    def _translate(self, site: Site, tape: str, target: str | None) -> None:
        statement = site.source.index.statement(site.call)
        steps = self.analysis.trace.steps[statement]
        for edit in translation.gradient(
            site, tape, self.names.tensorflow(steps[0]), target, site in self.gated
        ):
            self.plan.add(site.source, edit)
        self._enter_graph(site, statement, target)

    def _enter_graph(self, site: Site, statement: ast.stmt, target: str | None) -> None:
        """tf.gradients finds the graph from its arguments; a tape uses the default one."""
        if not any(
            graph_state.differ(t.graph, c.graph) for c in site.executions for t in c.targets
        ):
            return
        given = arguments.expressions(site)
        tensors = [
            target if name == "ys" and target else ast.unparse(given[name])
            for name in ("xs", "ys")
            if (syntax.dotted(given[name]) or (name == "ys" and target))
            and all(
                getattr(c.arguments[name], "kind", None) is Kind.TENSOR for c in site.executions
            )
        ]
        document = site.source.document
        is_simple = not hasattr(statement, "body") and document.starts_line(statement)
        is_direct = all(
            c.step and c.environment is c.step.within.environment for c in site.executions
        )
        if not (tensors and is_simple and is_direct and document.ends_line(statement)):
            raise Refusal("RT218", "the target's graph is not the default graph at the call")
        siblings = site.source.index.siblings(statement)
        position = siblings.index(statement)
        header = f"with {tensors[0]}.graph.as_default():"
        self.plan.add(site.source, Block(siblings, position, position + 1, header))

    def finish(self) -> None:
        self.carrier.finish()
        for statement, after, own, step, texts in self.pending_watches:
            listed = texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"
            lines: tuple[str, ...] = (f"{own}.watch({listed})",)
            function = step.frame.function
            is_carried = (
                function and function.node in self.carrier.takers and own == self.carrier.parameter
            )
            if function and is_carried and self.carrier.may_be_missing(function.node):
                lines = (f"if {own} is not None:", f"\t{lines[0]}")
            self.plan.add_once(step.frame.source, Insert(statement, lines, after))


def _has_attribute(project: Project, name: str) -> bool:
    return any(
        not source.parsed
        or any(isinstance(node, ast.Attribute) for node in source.index.reads.get(name, []))
        for source in project.containing(name)
    )


def _refuse_hiding_output(region: Region) -> None:
    document = region.source.document
    for last in region.body[-1:] if region.statements is document.tree.body else ():
        cell = document.cell_at(last.lineno)
        following = region.statements[region.end : region.end + 1]
        ends_cell = all(document.cell_at(other.lineno) != cell for other in following)
        is_print = isinstance(last, ast.Expr) and ast.unparse(last).startswith("print(")
        if cell.number and ends_cell and isinstance(last, ast.Expr) and not is_print:
            message = "the block would take in the expression whose value the cell displays"
            raise Refusal("RT218", message, Place(region.source, last))


def _by_cell(tape: Tape, recording: Recording, has_closing: bool) -> Iterator[Region]:
    """A block cannot span notebook cells, so each cell that records enters the tape again."""
    region = recording.region
    document = region.source.document
    positions = range(region.first, max(region.end + has_closing, region.first + 1))
    cells = [
        list(found)
        for _, found in groupby(positions, lambda p: document.cell_at(region.statements[p].lineno))
    ]
    if len(cells) == 1:
        yield region
        return
    steps = [step for use in tape.uses for step in use.recorded]
    steps += [watch.step for watch in tape.inner_watches]
    needed = {outer.statement for step in steps for outer in step.chain()}
    lost = ((use, nodes) for use in tape.uses for _, nodes in use.flow.call.run.lost)
    # Any statement may compute with a lost tensor, and two blocks that are trimmed may cross.
    if recording.is_nested or any(node in use.flow.path for use, nodes in lost for node in nodes):
        needed.update(region.body)
    for cell in cells:
        own = [p for p in cell if region.statements[p] in needed or p == region.first]
        if own or (cell is cells[-1] and has_closing):
            is_last = cell is cells[-1]
            piece = replace(
                region, first=(own or cell[-1:])[0], end=region.end if is_last else own[-1] + 1
            )
            yield on_whole_lines(piece)
