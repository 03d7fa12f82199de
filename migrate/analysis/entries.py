"""Choose the programs to run, run them, and list the legacy calls that they make."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from migrate.analysis import imports, outside, syntax, tf_names
from migrate.analysis.effort import Effort, Trial
from migrate.analysis.lens import Lens
from migrate.analysis.machine import GaveUp, Machine
from migrate.analysis.project import Project, Source, has_main_guard
from migrate.analysis.reach import Reach, find_reach, is_private, is_public, spelling
from migrate.analysis.trace import Entered, Environment, Frame, GradientCall, Place, Run, Trace
from migrate.analysis.values import Module, ancestors


@dataclass(frozen=True, eq=False)
class Site:
    """A legacy call in the text, with each way in which it was seen to run."""

    source: Source
    call: ast.Call
    function: str
    executions: tuple[GradientCall, ...]


@dataclass(frozen=True)
class Analysis:
    project: Project
    trace: Trace
    sites: tuple[Site, ...]
    open_functions: frozenset[ast.AST]
    """Functions that have callers which are not in sight."""
    reach: Reach


def analyse(
    project: Project, lens: Lens | None = None, starts: Iterable[Place] | None = None
) -> Analysis:
    """Run all that may lead to the starts, which are calls: by default, the legacy ones."""
    return analyse_within(project, find_reach(project, starts), lens)


def analyse_within(
    project: Project, reach: Reach, lens: Lens | None, trial: Trial | None = None
) -> Analysis:
    driver = _Driver(project, reach, lens, trial)
    driver.run_everything()
    trace = driver.m.trace
    executions: dict[ast.AST, list[GradientCall]] = defaultdict(list)
    for call in trace.calls:
        if project.may_change(call.place.source):
            executions[call.place.node].append(call)
    sites = [
        Site(calls[0].place.source, node, calls[0].name, tuple(calls))
        for node, calls in executions.items()
        if isinstance(node, ast.Call)
    ]
    for source, node in reach.suspects:
        assert isinstance(node, ast.Call)
        function = tf_names.gradient_function(spelling(source, node.func) or "")
        if function and node not in executions and trace.callees.get(node, {node}) == {node}:
            sites.append(Site(source, node, function, ()))
    sites.sort(key=lambda site: (site.source.path, site.call.lineno, site.call.col_offset))
    return Analysis(project, trace, tuple(sites), frozenset(driver.opened), reach)


def _may_need_edits_elsewhere(call: GradientCall) -> bool:
    """False where a block around the call's own forward pass needs no watch, or is passed down."""
    if not all(source.trainable for source in call.sources):
        return True
    earlier = (node for node in ancestors(call.targets) if node.time < call.frame.mark.time)
    frames = {node.step.frame for node in earlier if node.step}
    return any(outer.receiver for frame in frames for outer in frame.chain())


class _Driver:
    def __init__(
        self, project: Project, reach: Reach, lens: Lens | None, trial: Trial | None
    ) -> None:
        self.project, self.reach = project, reach
        self.m = Machine(project, lens)
        self.m.essential = reach.functions
        self.effort = Effort(project, reach, self.m.trace, trial)
        self.m.only_surveys = self.effort.only_surveys
        self.is_settled = False
        """Every caller has had its run, so a call that was not made is in a dead branch."""
        self.scripts_run: set[Source] = set()
        self.opened: set[ast.AST] = set()
        self.looking_up: set[Source] = set()
        """The entries of the runs that find functions by a name that is only known then."""

    def run_everything(self) -> None:
        for source in sorted(self.reach.scripts, key=lambda source: source.path):
            self._run_script(source)
        surveyed = self.reach.surveyed
        self._run_importers(s for f, s in self.reach.functions.items() if f not in surveyed)
        # Callers first: running one settles the functions that it calls.
        ordered = self.reach.above(*self.reach.functions)
        functions = [item for item in ordered if isinstance(item, syntax.Definition)]
        functions.sort(key=surveyed.__contains__)
        while True:
            known = len(self.opened)
            for function in filter(self._is_open, functions):
                self.opened.add(function)
                self._run_function(self.reach.functions[function], function)
            if len(self.opened) == known and self.is_settled:
                break
            self.is_settled = True
        self._run_dead_branches()
        # Blocks and watches may go where the forward pass is built, and affect all who use it.
        calls = (
            c for c in self.m.trace.calls if not self.reach.is_surveyed(self.project, *c.place)
        )
        scattered = filter(_may_need_edits_elsewhere, calls)
        builders = ancestors(target for call in scattered for target in call.targets)
        self.m.follows_dead_branches = False
        self._run_importers(node.source for node in builders)

    def _run_importers(self, sources: Iterable[Source]) -> None:
        """A script can use code without naming it, as through a registry or a new name."""
        for source in dict.fromkeys(sources):
            for user in () if self.project.is_library(source) else self.project.importers(source):
                is_script = not self.project.is_library(user) or (
                    user.parsed and has_main_guard(user)
                )
                if user not in self.scripts_run and is_script and user.parsed:
                    self._run_script(user)

    def _is_open(self, function: syntax.Definition) -> bool:
        source, trace = self.reach.functions[function], self.m.trace
        if function in self.opened or source.index.function(function):
            return False
        owner = source.index.parent[function]
        called_as = owner if function.name == "__init__" else function
        return (
            not trace.frames.get(function)
            or is_public(self.project, source, function)
            or not {function, owner}.isdisjoint(self.reach.named_out_of_sight)
            or (isinstance(owner, ast.ClassDef) and function.name in trace.unresolved_methods)
            or (bool(self.looking_up) and not is_private(source, function))
            or (function.name == "main" and bool(self.looking_up - {source}))
            or (
                self.is_settled
                and any(c not in trace.callees for c in self.reach.calls_to[called_as])
            )
        )

    def _run_dead_branches(self) -> None:
        """Reach the calls that no known caller reaches, without disturbing what is known."""
        trace = self.m.trace
        seen = {call.place.node for call in trace.calls}
        missed = [
            Place(source, node)
            for source, node in self.reach.suspects
            if node not in seen and node in self.reach.callers
            if trace.callees.get(node, {node}) == {node}
        ]
        known = len(trace.calls)
        self.m.follows_dead_branches = True
        outermost: dict[syntax.Definition | Source, Source] = {}
        for source, node in missed:
            enclosing = [
                n for n in source.index.ancestors(node) if isinstance(n, syntax.Definition)
            ]
            outermost[enclosing[-1] if enclosing else source] = source
        for entry, source in outermost.items():
            if isinstance(entry, Source):
                self._run_script(source)
            else:
                self._run_function(source, entry)
        wanted = {place.node for place in missed}
        trace.calls[known:] = [call for call in trace.calls[known:] if call.place.node in wanted]

    def _run_script(self, source: Source) -> None:
        self.scripts_run.add(source)

        def program() -> None:
            for folder in reversed(self.project.packages_of(source)):
                if self.project.is_library(source):
                    imports.load(self.m, folder)
            imports.load(self.m, source.path, "__main__")
            outside.call_uncalled_closures(self.m, self.reach.functions, [])

        self._run(Run(source), program)

    def _run_function(self, source: Source, function: syntax.Definition) -> None:
        owner = source.index.parent[function]
        homes = [(owner, source)] if isinstance(owner, ast.ClassDef) else []
        for cls, _ in homes:
            homes += [home for home in self.reach.subclasses.get(cls, []) if home not in homes]
        for cls, home in homes or [(None, source)]:  # type: ignore[list-item]
            call = partial(self._import_and_call, home, cls, function)
            self._run(Run(home, function), call)

    def _import_and_call(
        self, source: Source, cls: ast.ClassDef | None, function: syntax.Definition
    ) -> None:
        module = imports.load_with_parents(self.m, source.path)
        if (cls or function) not in module.made:  # it is defined under the main guard
            module = imports.load(self.m, source.path, "__main__")
        outside.call(self.m, module, cls, function, self.reach.functions)

    def _run(self, run: Run, program: Callable[[], None]) -> None:
        m, budget = self.m, self.effort.budget(run)
        if budget is None:
            return
        m.reset(budget, self.effort.budget_for_skimming(run))
        m.trace.runs.append(run)
        m.run, m.nested_functions = run, []
        if self.effort.can_prove_nothing(run):
            m.skim("another way to the call was too long to follow")
        run.sources += m.kept_imports
        run.top_level |= m.kept_imports
        scope = m.scope()
        m.environment = Environment(scope, Module(run.entry.path, run.entry, scope))
        mark = m.heap.mark()
        m.frame = Frame(m.environment, None, None, None, None, Entered.FROM_OUTSIDE, mark)
        try:
            program()
        except (GaveUp, RecursionError) as error:
            run.skimmed = str(error) if isinstance(error, GaveUp) else "its calls nest too deeply"
            run.is_finished = False
        if run.skimmed:
            m.trace.skimmed.append(run)
        if m.trace.looks_up_code:
            self.looking_up.add(run.entry)
            m.trace.looks_up_code = False  # so that the next run answers for itself
        m.heap.rewind(mark)
        self.effort.learn_from(run, m.budget)
