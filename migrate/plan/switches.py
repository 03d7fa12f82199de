"""Turn on resource variables and v2 control flow in the programs whose tapes need them."""

import ast
from collections.abc import Iterator
from functools import lru_cache

from migrate.analysis.entries import Analysis
from migrate.analysis.project import Project, Source, has_main_guard
from migrate.analysis.tf_names import BRANCHES
from migrate.analysis.trace import Entered, Place, Run, Step, Switch, Trace
from migrate.analysis.values import CONTROL_FLOW, Kind, Trait
from migrate.plan import branches, ref_variables
from migrate.plan.flow import Flow
from migrate.plan.names import Names, first_free_statement
from migrate.plan.records import AddedSwitch, Finding, Hazard, Insert, Plan, Refusal
from migrate.plan.runtime import could_also_be_tf1, last_setting, may_be_tf1

_IMPORTS = (ast.Import, ast.ImportFrom)


def needed(project: Project, flow: Flow, control_flow: Trait) -> list[Switch]:
    run = flow.call.run
    is_tf1 = may_be_tf1(project, run)
    in_branch = any(frame.entered is Entered.BRANCH for frame in flow.call.frame.chain())
    wants_v2 = bool(control_flow & CONTROL_FLOW or in_branch) and is_tf1
    wants_v2 |= Trait.QUIET_LOOP in control_flow and could_also_be_tf1(run)
    # The bodies of v2 loops and branches cannot update a ref variable.
    variables = run.variables if wants_v2 else flow.sources
    wants_resources = is_tf1 and any(
        node.kind is Kind.VARIABLE and node.is_op and Trait.RESOURCE not in node.traits
        for node in variables
    )
    wanted = [Switch.RESOURCE_VARIABLES] * wants_resources + [Switch.CONTROL_FLOW_V2] * wants_v2
    if is_tf1 and any(Trait.BRANCH in n.traits and n.label not in BRANCHES for n in flow.path):
        wanted.append(Switch.LEAN_BRANCHES)
    return [switch for switch in wanted if not _is_on(run, switch)]


def _first_affected(run: Run, switch: Switch) -> Step | None:
    if switch is not Switch.RESOURCE_VARIABLES:
        return run.first_control_flow
    return next((node.step for node in run.variables if node.step), None)


def _is_on(run: Run, switch: Switch) -> bool:
    setting, first = last_setting(run, switch), _first_affected(run, switch)
    return bool(setting and setting[0] and (first is None or setting[1].start < first.start))


def assumptions(
    analysis: Analysis, flow: Flow, switch: Switch, keeps_refs: bool = False
) -> Iterator[Finding]:
    """`keeps_refs` says that the caller applies `ref_variables.keep_as_refs`."""
    run = flow.call.run
    source = home(run)
    is_at_import = any(frame.entered is Entered.IMPORT for frame in flow.call.frame.chain())
    if analysis.project.is_library(source) or (
        run.has_unknown_inputs and not is_at_import and not has_main_guard(run.entry)
    ):
        message = f"importing {source.path.name} would call {switch.call} for every user of it"
        yield Finding("RT104", message)
    runs = affected(analysis, run)
    if switch is Switch.RESOURCE_VARIABLES:
        hazard = ref_variables.hazard_of_switch(analysis, flow, runs, keeps_refs)
    else:
        hazard = branches.hazard_of_switch(analysis.project, run, runs)
    if hazard := hazard or _undone_by_a_caller(flow, runs, switch):
        yield Finding("RT105", f"needs {switch.call}, and the program {hazard[0]}", hazard[1])


def _undone_by_a_caller(flow: Flow, runs: tuple[Run, ...], switch: Switch) -> Hazard | None:
    """A script that may reach the call unseen gets no switch of its own after its header."""
    run = flow.call.run
    for other in runs if run.outside_function else ():
        setting, imported = last_setting(other, switch), other.top_level.get(home(run))
        if not setting or setting[0] or not imported or setting[1].start < imported[-1].end:
            continue
        if other.entry is not run.entry and all(c.place != flow.call.place for c in other.calls):
            return f"turns that off again after importing {home(run).path.name}", setting[1].place
    return None


def affected(analysis: Analysis, run: Run) -> tuple[Run, ...]:
    """The runs that the switch would matter to. A script that imports this one gets it as well."""
    return _runs_with(analysis.trace, home(run))


@lru_cache(maxsize=8)
def _runs_with(trace: Trace, source: Source) -> tuple[Run, ...]:
    return tuple(run for run in trace.runs if source in run.sources)


def home(run: Run) -> Source:
    """The file that gets a program's switches: its script, unless that cannot be edited."""
    if not run.entry.document.python_2:
        return run.entry
    firsts = filter(None, (_first_affected(run, switch) for switch in Switch))
    deadline = min((step.start for step in firsts), default=2**62)
    for call in run.calls:
        source = call.place.source
        for first in run.top_level.get(source, [])[:1]:
            is_certain = all(isinstance(s.statement, _IMPORTS) for s in [*first.chain()][1:])
            if is_certain and first.start < deadline and not source.document.python_2:
                return source
    return run.entry


@lru_cache(maxsize=4)  # the calls of one run come in a row
def position(run: Run, switch: Switch) -> tuple[Source, Step | None]:
    """The statement after which the switch goes; None for the very top of the file."""
    entry = home(run)
    setting, first = last_setting(run, switch), _first_affected(run, switch)
    deadline = first.start if first else 2**62
    if setting and not setting[0]:
        steps = [step for step in setting[1].chain() if step.frame.source is entry]
        steps = [step for step in steps if step.end < deadline and step.completed]
        if not steps:
            message = f"{switch.call} has no place between the header and the first variable"
            raise Refusal("RT220", message, setting[1].place)
        return entry, steps[0]
    imports = [step for step in run.top_level.get(entry, []) if step.end < deadline]
    return entry, _after_imports(entry, imports)


def _after_imports(source: Source, steps: list[Step]) -> Step | None:
    """The last of the run of imports that brings in TensorFlow, or else of the first run."""
    is_import = [isinstance(s.statement, _IMPORTS) for s in steps]
    imports = [index for index, flag in enumerate(is_import) if flag]
    own = [i for i in imports if "tensorflow" in source.document.source(steps[i].statement)]
    if not imports:
        return None
    index = (own or imports)[0]
    cell = source.document.cell_at(steps[index].statement.lineno)
    while (
        index + 1 in imports and source.document.cell_at(steps[index + 1].statement.lineno) == cell
    ):
        index += 1
    while index >= 0 and not source.document.ends_line(steps[index].statement):
        index -= 1
    return steps[index] if index >= 0 else None


def add(plan: Plan, names: Names, wanted: list[tuple[Run, Switch]]) -> None:
    done = set()
    for run, switch in sorted(wanted, key=lambda pair: list(Switch).index(pair[1])):
        source, step = position(run, switch)
        statement = step.statement if step else first_free_statement(source)
        if (switch, statement) in done:
            continue
        done.add((switch, statement))
        module = names.compat_v1(source, step)
        plan.add(source, Insert(statement, (f"{module}.{switch.call}",), after=bool(step)))
        plan.switches.append(AddedSwitch(switch, Place(source, statement)))
