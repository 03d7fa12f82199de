"""Choose, for each site, the frame that opens its tape and the way the tape gets to the call."""

import ast
from collections.abc import Container

from migrate.analysis import syntax
from migrate.analysis.entries import Analysis, Site
from migrate.analysis.trace import Entered, Frame, Place
from migrate.plan import holders, loop_bodies, outside_code, regions
from migrate.plan.records import Refusal
from migrate.plan.tapes import Form, Setbacks, Use, hops

_WALLS = {
    Entered.THREAD: "another thread",
    Entered.FUNCTION: "a tf.function",
    Entered.BRANCH: "a branch of a graph conditional",
    Entered.IMPORT: "an imported module's top level",
}


def choose(
    analysis: Analysis, uses: dict[Site, list[Use]], not_kept: Container[Site], setbacks: Setbacks
) -> None:
    passed: list[Use] = []
    for site, own in uses.items():
        for use in own:
            within = regions.common_pass([use.step, *use.recorded])
            is_outside = within is None or outside_code.builds_forward_pass(use.flow)
            use.owner = None if within is None or is_outside else within.frame
        if _stay_nearby(own) or (site not in not_kept and holders.keep(analysis, own)):
            continue
        for use in own:
            use.form = Form.PASSED
        passed += own
    _lift(passed)
    for site, own in uses.items():
        try:
            for use in own:
                _check(analysis, use)
        except Refusal as refusal:
            setbacks.refuse([site], refusal)


def _stay_nearby(uses: list[Use]) -> bool:
    """Use the innermost function whose variables the call sees and which holds every path."""
    if any(use.owner is None for use in uses):
        return False
    visible = [
        [
            frame
            for frame in use.flow.call.frame.chain()
            if frame.environment in use.flow.call.environment.chain()
            and not (frame.function and isinstance(frame.function.node, ast.Lambda))
            and (frame.function or frame is use.step.frame)
        ]
        for use in uses
    ]
    for frames in zip(*visible, strict=False):
        pairs = list(zip(uses, frames, strict=True))
        is_one_function = len({frame.function and frame.function.node for frame in frames}) == 1
        if is_one_function and all(_can_take_over(frame, use.owner) for use, frame in pairs):
            for use, frame in pairs:
                use.owner = frame
            return True
    return False


def _can_take_over(frame: Frame, owner: Frame | None) -> bool:
    """A tape that one lap or branch can open for itself is better opened there."""
    if owner is None or frame not in owner.chain():
        return False
    return not any(f.entered in (*_WALLS, Entered.LOOP_BODY) for f in hops(owner, frame))


def _lift(uses: list[Use]) -> None:
    """A function that takes the tape from one caller has to take it from all of them."""
    takers: set[ast.AST] = set()
    while True:
        known = len(takers)
        for use in uses:
            while (
                use.owner
                and use.owner.function
                and (use.owner.function.node in takers or not use.carriers)
            ):
                use.owner = (
                    use.owner.caller if use.owner.caller and use.owner.caller.caller else None
                )
            takers.update(frame.function.node for frame in use.carriers if frame.function)
        if len(takers) == known:
            return


def _check(analysis: Analysis, use: Use) -> None:
    for frame in use.hops:
        if frame.entered is Entered.LOOP_BODY:
            loop_bodies.refuse_outer_tape(use.flow, frame)
    if use.form is not Form.KEPT:
        for frame in use.hops:
            if frame.function and syntax.bindings(frame.function.node).yields:
                message = "the call is in a generator, and part of the forward pass is outside it"
                raise Refusal("RT205", message, _earliest(use))
            if wall := _WALLS.get(frame.entered):
                message = f"the call is in {wall}, and part of the forward pass is outside it"
                raise Refusal("RT213", message, _earliest(use))
        use.frames = {use.owner: use.recorded} if use.owner else {}
    if use.form is Form.PASSED:
        if use.hops and not use.carriers:
            raise Refusal("RT213", "the tape would have to be passed through a lambda")
        for frame in use.carriers:
            is_body = frame.entered is Entered.LOOP_BODY and _is_a_def(frame)
            if not (is_body and loop_bodies.callback(analysis.trace.runs, frame)):
                check_carries(analysis, frame)
    for frame, steps in use.frames.items():
        regions.refuse_unrecorded(frame, steps)


def _is_a_def(frame: Frame) -> bool:
    return bool(frame.function and isinstance(frame.function.node, ast.FunctionDef))


def check_carries(analysis: Analysis, frame: Frame) -> None:
    """Raise unless an argument can be added to the call that made this frame."""
    function = frame.function
    place = Place(frame.source, function.node) if function else None
    name = getattr(function and function.node, "name", "a lambda")
    if function is None or isinstance(function.node, ast.Lambda):
        raise Refusal("RT213", "the tape would have to be passed through a lambda", place)
    if frame.caller and frame.caller.caller is None and function.closure.local is None:
        return  # the outside caller, whom the report tells what to do
    if frame.entered is not Entered.DIRECTLY or frame.call is None:
        message = f"the tape would have to be passed to `{name}`, which is called indirectly"
        raise Refusal("RT213", message, place)
    callees = analysis.trace.callees[frame.call]
    if not all(isinstance(callee, ast.FunctionDef) for callee in callees):
        message = f"the call that reaches `{name}` may also reach code that takes no tape"
        raise Refusal("RT213", message, frame.called_in.place if frame.called_in else None)


def _earliest(use: Use) -> Place | None:
    step = min(use.recorded, key=lambda step: step.start, default=None)
    return step.place if step else None
