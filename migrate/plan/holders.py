"""Tapes that are kept on the object whose methods build the forward pass."""

import ast
import re
from collections import defaultdict

from migrate.analysis.entries import Analysis
from migrate.analysis.trace import Entered, Frame, Step
from migrate.analysis.values import Instance
from migrate.plan import outside_code, peek, regions
from migrate.plan.records import Refusal
from migrate.plan.tapes import Form, Recording, Tape, Use, hops

_MINDS_ATTRIBUTES = re.compile(r"__(slots|dict|setattr|getstate)__|vars\(self|pickle\.dump")
_PLAIN = (Entered.DIRECTLY, Entered.INDIRECTLY, Entered.FROM_OUTSIDE)


def keep(analysis: Analysis, uses: list[Use]) -> bool:
    """Settle the site on this form, if there is such an object in each execution."""
    found = [_find(analysis, use) for use in uses]
    settled = [choice for choice in found if choice]
    if len(settled) < len(uses):
        return False
    if (
        len(
            {
                holder_in(use.flow.call.frame, use.step, holder)
                for use, (holder, _) in zip(uses, settled, strict=True)
            }
        )
        > 1
    ):
        return False
    for use, (holder, frames) in zip(uses, settled, strict=True):
        use.form, use.holder, use.frames = Form.KEPT, holder, frames
    return True


def _find(analysis: Analysis, use: Use) -> tuple[Instance, dict[Frame, list[Step]]] | None:
    call_frame = use.flow.call.frame
    if (
        not use.recorded
        or outside_code.builds_forward_pass(use.flow)
        or call_frame is not use.step.frame
    ):
        return None
    if any(frame.entered not in (*_PLAIN, Entered.LOOP_BODY) for frame in use.hops):
        return None
    earliest = min(use.recorded, key=lambda step: step.start)
    for candidate in [*reversed(hops(earliest.frame, use.owner)), call_frame]:
        holder = candidate.receiver
        if not isinstance(holder, Instance) or not holder_in(call_frame, use.step, holder):
            continue
        if _would_notice(analysis, holder):
            continue
        is_own_caller = use.owner and use.owner is not call_frame and use.owner.receiver is holder
        if is_own_caller and all(frame.entered is Entered.DIRECTLY for frame in use.hops):
            return None  # one of its own methods can simply pass the tape down
        frames: dict[Frame, list[Step]] = defaultdict(list)
        for step in use.recorded:
            below = hops(step.frame, use.owner) + [call_frame] * (use.owner is call_frame)
            able = [f for f in below if f is call_frame or f.receiver is holder]
            if not able or any(f.entered not in _PLAIN for f in below[below.index(able[-1]) :]):
                break
            frames[able[-1]].append(step)
        else:
            return holder, frames
    return None


def _would_notice(analysis: Analysis, holder: Instance) -> bool:
    """Whether the object refuses a new attribute, or hands all of them to someone."""
    lineage = holder.cls.lineage if holder.cls else ()
    texts = (cls.source.document.source(cls.node) for cls in lineage)
    is_frozen = any("frozen" in ast.unparse(d) for cls in lineage for d in cls.node.decorator_list)
    is_inspected = any(cls.node in analysis.trace.inspected_classes for cls in lineage)
    return is_inspected or is_frozen or any(map(_MINDS_ATTRIBUTES.search, texts))


def holder_in(frame: Frame, step: Step, holder: Instance) -> str:
    """An expression for the object, just before the step."""
    moment = peek.Moment(regions.in_frame(step, frame).within.environment, step.start)
    return next((text for text, value in peek.named(moment) if value is holder), "")


def constructor(analysis: Analysis, use: Use) -> Frame:
    """The innermost __init__ that runs, unconditionally, before anything is recorded."""
    assert use.holder is not None and use.holder.cls is not None
    deadline = min(step.start for step in use.recorded)
    for cls in reversed(use.holder.cls.lineage):
        for method in cls.node.body:
            if not (isinstance(method, ast.FunctionDef) and method.name == "__init__"):
                continue
            frames = [f for f in analysis.trace.frames[method] if f.receiver is use.holder]
            if len(frames) == 1 and frames[0].mark.time < deadline and _always_runs(frames[0]):
                return frames[0]
    raise Refusal("RT213", "the object has no constructor to make the tape in")


def _always_runs(frame: Frame) -> bool:
    while frame.called_in and frame.caller and frame.caller.receiver is frame.receiver:
        if frame.called_in.within.parent is not frame.caller.called_in:
            return False
        frame = frame.caller
    return True


def build(analysis: Analysis, uses: list[Use], made_in: Frame) -> Tape:
    """The one tape for all the uses whose objects share a constructor."""
    assert made_in.function is not None and isinstance(made_in.function.node, ast.FunctionDef)
    method = made_in.function.node
    by_function: dict[ast.AST, tuple[regions.Region, Frame, Use]] = {}
    for use in uses:
        for frame, steps in use.frames.items():
            assert frame.function is not None
            region = regions.around(frame, steps)
            if known := by_function.get(frame.function.node):
                region = regions.union(known[0], region)
            by_function[frame.function.node] = region, frame, use
    recordings = []
    for region, frame, use in by_function.values():
        region = regions.on_whole_lines(region)
        assert use.holder is not None
        start = next((s for s in analysis.trace.steps[region.opener] if s.frame is frame), None)
        recordings.append(Recording(region, holder_in(frame, start, use.holder) if start else ""))
    _check(analysis, recordings, method)
    first = next(s for s in analysis.trace.steps[method.body[0]] if s.frame is made_in)
    return Tape(uses, recordings, (made_in.source, method, first))


def _check(analysis: Analysis, recordings: list[Recording], method: ast.FunctionDef) -> None:
    """Wherever a block runs, the object must have its tape, and not be recording already."""
    inside = {statement for recording in recordings for statement in recording.region.body}
    equipped = {frame.receiver: frame.mark.time for frame in analysis.trace.frames[method]}
    for recording in recordings:
        if not recording.holder:
            raise Refusal("RT213", "the object that would keep the tape has no name here")
        expression = ast.parse(recording.holder, mode="eval").body
        for step in analysis.trace.steps[recording.region.opener]:
            holders = peek.look(expression, peek.Moment(step.within.environment, step.start))
            if not holders or any(equipped.get(h, step.start) >= step.start for h in holders):
                raise Refusal("RT213", "not every object that runs this block would have a tape")
            if any(outer.statement in inside for outer in list(step.chain())[1:]):
                raise Refusal("RT213", "the tape would be entered while it is recording")
