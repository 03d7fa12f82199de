"""The project's own RNN cells, which a library loop calls."""

from migrate.analysis import syntax
from migrate.analysis.heap import Value
from migrate.analysis.machine import Machine
from migrate.analysis.trace import Frame
from migrate.analysis.values import Box, Function, Instance, Kind, ancestors, nodes_in, present


def ignores_its_state(m: Machine, cell: Value, since: int) -> bool:
    """Whether, in a call after that time, a weight reached only a state that no output reads."""
    lineage = cell.cls.lineage if isinstance(cell, Instance) and cell.cls else ()
    methods = (cls.scope.get(name) for cls in lineage for name in ("__call__", "call"))
    return any(
        frame.mark.time > since and _has_idle_weight(method, frame)
        for method in methods
        if isinstance(method, Function)
        for frame in m.trace.frames.get(method.node, [])[-1:]
    )


def _has_idle_weight(method: Function, frame: Frame) -> bool:
    names = syntax.parameter_names(method.node)[0][2:3]  # after self and the inputs
    given = nodes_in(value for name in names for value in frame.environment.scope.slot(name).past)
    for pair in (option for result in frame.results for option in present(result)):
        if isinstance(pair, Box) and pair.items.exact and len(pair.items.values) == 2:
            output, state = (ancestors(nodes_in([value])) for value in pair.items.values)
            is_read = not given or given[0] in output
            if not is_read and any(n.kind is Kind.VARIABLE and n not in output for n in state):
                return True
    return False
