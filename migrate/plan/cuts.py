"""stop_gradients=: give the tensor a twin that this one tape does not connect to its past."""

import ast

from migrate.analysis.calls import reachable_nodes
from migrate.analysis.trace import Step
from migrate.analysis.values import Box, Kind, Node, aliases
from migrate.plan import arguments
from migrate.plan.flow import place_of
from migrate.plan.records import Insert, Refusal
from migrate.plan.tapes import Tape, Use


def cut(tape: Tape, tensorflow: str) -> list[tuple[Insert, str]]:
    found = [{_where(use, stop) for stop in arguments.stopped_nodes(use)} for use in tape.uses]
    if not any(found):
        return []
    if len(tape.sites) > 1 or tape.constructor or any(use.hops for use in tape.uses):
        raise Refusal("RT214", "stop_gradients needs a tape of its own, in the same function")
    if any(places != found[0] for places in found):
        raise Refusal("RT214", "stop_gradients names different tensors at different times")
    return [
        (
            Insert(
                statement,
                (
                    f"with {tape.name}.stop_recording():",
                    f"\t{name} = {tensorflow}.identity({name})",
                    f"{tape.name}.watch({name})",
                ),
                after=True,
            ),
            name,
        )
        for statement, name in sorted(found[0], key=lambda place: (place[0].lineno, place[1]))
    ]


def _where(use: Use, stop: Node) -> tuple[ast.stmt, str]:
    """The statement after which the tensor has one name, and has not been used yet."""
    if stop.kind is not Kind.TENSOR or not stop.is_op or stop.may_be:
        message = "stop_gradients stops a whole op, and this tensor may not be an op's only output"
        raise Refusal("RT214", message, place_of(stop))
    birth = (
        next((s for s in stop.step.chain() if s.frame is use.owner), None) if stop.step else None
    )
    consumers = [node.time for node in use.flow.behind if stop in node.inputs]
    if birth and min(consumers, default=birth.end + 1) > birth.end and _is_own_line(birth):
        name = _only_name(use, birth, stop)
        if name and _is_always_stopped(use, birth, stop):
            return birth.statement, name
    message = "the stopped tensor is used, or stored under another name, before it can be cut"
    raise Refusal("RT214", message, place_of(stop))


def _is_own_line(step: Step) -> bool:
    document = step.frame.source.document
    return document.starts_line(step.statement) and document.ends_line(step.statement)


def _only_name(use: Use, birth: Step, stop: Node) -> str | None:
    statement, environment = birth.statement, birth.within.environment
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    targets = [statement.target] if isinstance(statement, ast.AugAssign) else targets
    names = [n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)]
    names = [name for name in names if environment.scope.get(name, birth.end) is stop]
    if len(names) != 1:
        return None
    others = [
        outer.scope.get(name, birth.end)
        for outer in environment.chain()
        for name in outer.scope.slots
        if (outer, name) != (environment, names[0])
    ]
    others += [entry.value for entry in use.flow.call.run.collected]
    skipped = {environment.scope}
    return None if stop in aliases(reachable_nodes(others, birth.end, skipped)) else names[0]


def _is_always_stopped(use: Use, birth: Step, stop: Node) -> bool:
    """Whether the cut applies to just the tensors that the argument names."""
    given = use.flow.call.arguments["stop_gradients"]
    is_listed = isinstance(given, Box) and given.items.exact and stop in given.items.values
    runs_again = any(
        step.statement is birth.statement and step is not birth
        for recorded in use.recorded
        for step in recorded.chain()
    )
    return (given is stop or is_listed) and not runs_again
