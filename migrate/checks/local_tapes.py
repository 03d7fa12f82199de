"""Tapes of which every use is in sight, so that a rule can tell what they do not need."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from migrate.analysis.trace import Place
from migrate.checks.evidence import Evidence
from migrate.checks.observe.tapes import Tape


def persistent_tapes(evidence: Evidence) -> Iterator[tuple[ast.With, list[Tape]]]:
    """Each such `with GradientTape(persistent=True) as name`, and its executions."""
    executions: dict[Place, list[Tape]] = defaultdict(list)
    for tape in evidence.tapes:
        executions[tape.place].append(tape)
    for place, tapes in executions.items():
        statement = tapes[0].step.statement
        is_whole = all(
            tape.is_persistent and tape.is_followed and len(tape.blocks) == 1 for tape in tapes
        )
        if not is_whole or any(tape.run.skimmed or tape.run.unseen_code for tape in tapes):
            continue
        item = tapes[0].blocks[0].item
        is_named = item.context_expr is place.node and isinstance(item.optional_vars, ast.Name)
        name = getattr(item.optional_vars, "id", "")
        if is_named and isinstance(statement, ast.With) and _stays_here(evidence, place, name):
            yield statement, tapes


def _stays_here(evidence: Evidence, place: Place, name: str) -> bool:
    source, index = place.source, place.source.index
    function = index.function(place.node)
    if function is None or name in index.rebound_globals:
        is_shared = len(evidence.project.importers_with(source, name)) > 1
        if is_shared or source.path.suffix != ".py":  # a cell may be run again
            return False
    for use in index.reads.get(name, []):
        if function and function not in index.ancestors(use):
            continue
        method = index.parent[use]
        is_run = index.parent.get(method) in evidence.trace.callees
        is_plain = getattr(method, "attr", "") in ("watch", "gradient")
        is_deferred = any(isinstance(outer, ast.Lambda) for outer in index.ancestors(use))
        if not (is_run and is_plain) or is_deferred or index.function(use) is not function:
            return False
    return True
