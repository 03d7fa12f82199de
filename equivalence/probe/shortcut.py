"""Hands a shadow's results to the program's own run, so that a step is not computed twice."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from .graphs import VARIABLES, node_of
from .state import reader
from .steps import Job

if TYPE_CHECKING:
    from .values import Array

_READS = (*VARIABLES, "ReadVariableOp", "ResourceGather", "VariableShape")


def skippable_draws(job: Job) -> list[str] | None:
    """The draws behind the results. None if skipping those ops would skip an effect as well."""
    index = job.index
    needed = index.needed([*job.roots, *job.forward], job.fed) - job.fed
    draws = [name for name in job.plan.draws if name in needed]
    for name in set(map(node_of, needed)) - set(map(node_of, draws)):
        op = index.graph.get_operation_by_name(name)
        # An op that assigns to a reference variable is not marked as stateful.
        is_stateful = op.op_def.is_stateful or any(arg.is_ref for arg in op.op_def.input_arg)
        if index.is_data_source(name) or (is_stateful and op.type not in _READS):
            return None
    return draws if all(call.results for call in job.calls) else None


def own_state(
    job: Job, session: Any, draws: list[str], feeds: dict[str, Array]
) -> dict[str, Array] | None:
    """What the run would start from. None where it is going to fail, as it must be left to."""
    if not set(job.plan.inputs) <= set(feeds):
        return None
    fetches = {name: reader(job.index, name) for name in job.plan.variables}
    try:
        values = session.run({**fetches, **{name: name for name in draws}}, feeds if draws else {})
    except (tf.errors.OpError, ValueError):
        return None
    values.update((name, feeds[name]) for name in job.plan.inputs)
    return {name: np.array(value) for name, value in values.items()}
