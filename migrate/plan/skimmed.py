"""The runs that went past their budget, and what that leaves open about a call."""

import ast
from collections.abc import Iterator

from migrate.analysis.entries import Analysis, Site
from migrate.analysis.trace import GradientCall, Run
from migrate.plan.records import Finding


def runs_to(analysis: Analysis, site: Site) -> Iterator[tuple[Run, Finding]]:
    """Those that may lead to the call."""
    above = set(analysis.reach.above(site.call)) if analysis.trace.skimmed else set()
    own = {call.run for call in site.executions}
    for run in analysis.trace.skimmed:
        if (run.outside_function or run.entry) in above or run in own:
            message = f"{run.entry.path.name} could not be followed in full: {run.skimmed}"
            yield run, Finding("RT109", message)


def was_done_with(analysis: Analysis, site: Site, run: Run) -> bool:
    """Whether the run had made the call for the last time before it began to skim.

    The rest of the run then has no bearing on a rewrite that stays in the call's own function.
    """
    calls = [call for call in site.executions if call.run is run]
    function = site.source.index.function(site.call)
    may_run_again = run.has_unknown_inputs and not run.is_finished
    if not calls or may_run_again or (function and analysis.reach.calls_to.get(function)):
        return False
    may_name_backward_ops = (s.contains(w) for s in run.sources for w in ("gradients/", "_grad/"))
    return all(map(_is_over, calls)) and not any(may_name_backward_ops)


def _is_over(call: GradientCall) -> bool:
    if call.step is None or call.frame.caller is None or call.frame.caller.caller:
        return False
    loops = (step for step in call.step.chain() if isinstance(step.statement, (ast.For, ast.While)))
    return all(step.end < call.run.skimmed_at for step in (call.step, *loops))
