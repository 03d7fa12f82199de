"""What a run does once its budget is spent: it passes over code that leads to no call of interest.

Nothing that such a run shows is certain, so the calls that it leads to need proof.
"""

import ast
from functools import cache

from migrate.analysis import calls, syntax
from migrate.analysis.heap import UNSET, Value
from migrate.analysis.machine import Machine
from migrate.analysis.trace import Frame
from migrate.analysis.values import DATA, Arguments, Function, Instance, present

_SHORT = 3


def may_skip(m: Machine, function: Function) -> bool:
    """Wrappers, lambdas and accessors cost little, and may stand between a caller and a call."""
    node = function.node
    if node in m.essential or isinstance(node, ast.Lambda):
        return False
    return not _is_short(node) or any(frame.function is function for frame in m.frame.chain())


def is_cut_short(m: Machine, frame: Frame) -> bool:
    """Whether the budget ran out under a call that is now passed over."""
    node = frame.function and frame.function.node
    return isinstance(node, syntax.Definition) and node not in m.essential and not _is_short(node)


@cache
def _is_short(function: syntax.Definition) -> bool:
    return sum(isinstance(n, ast.stmt) for n in syntax.own_nodes(function.body)) <= _SHORT or any(
        isinstance(statement, syntax.Definition) for statement in function.body
    )


def skip(m: Machine, function: Function, arguments: Arguments) -> Value:
    assert not isinstance(function.node, ast.Lambda)
    receiver = arguments.get(0) if function.owner else None
    others = Arguments(arguments.positional[bool(receiver) :], arguments.keywords, arguments.more)
    if function in m.active:  # a custom getter, which the variables that it may make call again
        return DATA
    m.active.add(function)
    result = calls.call_unseen(m, function.node.name, others)
    m.active.remove(function)
    for instance in present(receiver) if receiver else ():
        if isinstance(instance, Instance) and instance.cls:
            held = calls.reachable_nodes([instance])
            result.inputs += tuple(node for node in held if node.time < result.time)
            for name in (
                n for cls in instance.cls.lineage for n in syntax.assigned_attributes(cls.node)
            ):
                slot = instance.scope.slot(name)
                if not present(slot.value) or name in syntax.assigned_attributes(function.node):
                    m.store(slot, result, certain=slot.value is UNSET)
    return result
