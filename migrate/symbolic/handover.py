"""How a tape gets from the function that opens it to the gradient call."""

import ast
from collections.abc import Callable
from dataclasses import dataclass

from migrate.analysis.trace import Entered, Frame, GradientCall, Step
from migrate.plan.records import Refusal
from migrate.symbolic.facts import Facts


@dataclass(frozen=True)
class Hop:
    taker: Frame
    giver: Frame
    call: ast.Call | None
    """What passes the tape: a call of the taker, or its `partial`. None if it sees the name."""
    step: Step | None


def route(facts: Facts, call: GradientCall, is_home: Callable[[Frame], bool]) -> list[Hop]:
    """From the call outwards."""
    hops, frame = [], call.frame
    while not is_home(frame):
        hops.append(_hop(facts, frame))
        frame = hops[-1].giver
    return hops


def _hop(facts: Facts, frame: Frame) -> Hop:
    function, made = frame.function, facts.losses.get(frame)
    is_def = function and isinstance(function.node, ast.FunctionDef)
    if is_def and frame.call and frame.caller and frame.entered is Entered.DIRECTLY:
        return Hop(frame, frame.caller, frame.call, frame.called_in)
    if is_def and made and isinstance(made.node, ast.Call):
        if made.step and made.step.frame is made.frame:
            return Hop(frame, made.frame, made.node, made.step)
    elif function and frame in facts.losses and not made:
        for read in facts.reads:
            if read.frame.environment is function.closure:
                return Hop(frame, read.frame, None, None)
    raise Refusal("RT213", "no tape can be passed to a function on the way to the call")
