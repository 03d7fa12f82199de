"""The tapes for all calls: how far each block reaches, and whether it must be persistent."""

import ast
from collections import defaultdict
from dataclasses import replace
from itertools import combinations

from migrate.analysis import syntax
from migrate.analysis.entries import Analysis, Site
from migrate.analysis.trace import Entered, Frame, Step
from migrate.plan import arguments, branches, holders, regions, sharing
from migrate.plan.records import Refusal
from migrate.plan.regions import Region
from migrate.plan.tapes import Form, Recording, Setbacks, Tape, Use


def group(
    analysis: Analysis, uses: dict[Site, list[Use]], not_kept: set[Site], setbacks: Setbacks
) -> list[Tape]:
    by_call: dict[ast.AST, list[Use]] = defaultdict(list)
    by_constructor: dict[ast.AST, tuple[Frame, list[Use]]] = {}
    for use in (use for own in uses.values() for use in own):
        if use.form is Form.KEPT:
            try:
                frame = holders.constructor(analysis, use)
                assert frame.function is not None
                by_constructor.setdefault(frame.function.node, (frame, []))[1].append(use)
            except Refusal:
                give_up_keeping([use], not_kept, setbacks)
        elif use.owner:
            by_call[_entry(use)].append(use)
    tapes = []
    for own in by_call.values():
        try:
            tapes.append(Tape(own, [Recording(_region(own))]))
        except Refusal as refusal:
            setbacks.refuse([use.site for use in own], refusal)
    tapes = sharing.share(tapes)
    for frame, own in by_constructor.values():
        try:
            tapes.append(holders.build(analysis, own, frame))
        except Refusal:
            give_up_keeping(own, not_kept, setbacks)
    hoisted: set[ast.stmt] = set()
    for tape in tapes:
        _enter_again_for_hessian(tape)
        for recording in tape.recordings:
            _hoist(tape, recording, hoisted)
    _nest([recording for tape in tapes for recording in tape.recordings])
    return tapes


def give_up_keeping(uses: list[Use], not_kept: set[Site], setbacks: Setbacks) -> None:
    not_kept.update(use.site for use in uses)
    setbacks.changed = True


def _entry(use: Use) -> ast.AST:
    """The call, or the statement with a loop, that takes the tape where it is opened."""
    if use.form is not Form.PASSED:
        return use.site.call
    outermost = use.carriers[-1]
    assert outermost.called_in is not None
    return outermost.call or outermost.called_in.statement


def _region(uses: list[Use]) -> Region:
    found: dict[tuple[int, int, int], Region] = {}
    for use in uses:
        assert use.owner is not None
        region = regions.around(use.owner, use.recorded, use.step)
        is_sibling = use.step.within.statements is region.statements
        if (use.site.function == "hessians" and is_sibling) or (
            use.form is Form.PASSED and not use.recorded
        ):
            # The block runs up to the call: a Hessian's first derivative has to be recorded, and
            # a tape that is only passed on would otherwise have an empty block.
            region = replace(region, end=region.step_of(use.step, use.owner).index + 1)
        found[id(region.statements), region.first, region.end] = region
    total, *others = found.values()
    for region in others:
        total = regions.union(total, region)
    return regions.on_whole_lines(total)


def _enter_again_for_hessian(tape: Tape) -> None:
    """A Hessian in a later loop or branch records its first derivative in a block of its own."""
    site, region = tape.sites[0], tape.recordings[0].region
    if site.function != "hessians" or tape.constructor or any(use.hops for use in tape.uses):
        return
    if all(
        use.owner and region.step_of(use.step, use.owner).index >= region.end for use in tape.uses
    ):
        step = tape.uses[0].step
        tape.recordings.append(
            Recording(Region(site.source, step.within.statements, step.index, step.index + 1))
        )


def _hoist(tape: Tape, recording: Recording, hoisted: set[ast.stmt]) -> None:
    """End the block before its last statement, if only that call's target needs recording."""
    region = recording.region
    last = region.statements[region.end - 1]
    if not region.body or last in hoisted or not region.source.document.starts_line(last):
        return
    index = region.source.index
    for site in tape.sites:
        if site.source is not region.source or index.statement(site.call) is not last:
            continue
        target = arguments.expressions(site)["ys"]
        if _is_evaluated_first(index, site.call, target) and _holds_all_ops(
            tape, site, target, last
        ):
            recording.region, recording.hoists = replace(region, end=region.end - 1), site
            hoisted.add(last)
            return


def _is_evaluated_first(index: syntax.Index, call: ast.Call, target: ast.expr) -> bool:
    """Whether the target always runs, once, with nothing but look-ups before it."""
    node: ast.AST = target
    for parent in index.ancestors(target):
        if isinstance(parent, ast.AugAssign):
            return isinstance(parent.target, ast.Name)
        if isinstance(parent, ast.stmt):
            return (
                isinstance(parent, (ast.Assign, ast.AnnAssign, ast.Expr, ast.Return))
                and node is parent.value
            )
        if not isinstance(parent, _STRAIGHT):
            return False
        children = [
            child
            for child in ast.iter_child_nodes(parent)
            if isinstance(child, (ast.expr, ast.keyword))
        ]
        if isinstance(parent, ast.Dict):
            children.sort(key=lambda child: (child.lineno, child.col_offset))
        earlier = children[: children.index(node)]  # type: ignore[arg-type]
        if not all(
            _only_looks_up(getattr(c, "value", c) if isinstance(c, ast.keyword) else c)
            for c in earlier
        ):
            return False
        node = parent
    return False


_STRAIGHT = (
    *(ast.Call, ast.keyword, ast.Subscript, ast.Attribute, ast.BinOp, ast.UnaryOp),
    *(ast.List, ast.Tuple, ast.Dict, ast.Starred),
)


def _only_looks_up(node: ast.AST) -> bool:
    """Attributes are left out: computing the target may well set them."""
    if isinstance(node, ast.Attribute):
        return syntax.dotted(node) is not None and (syntax.dotted(node) or ["self"])[0] != "self"
    return isinstance(node, (ast.Name, ast.Constant)) or (
        isinstance(node, (ast.List, ast.Tuple)) and all(map(_only_looks_up, node.elts))
    )


def _holds_all_ops(tape: Tape, site: Site, target: ast.expr, statement: ast.stmt) -> bool:
    own = {use.step: use.flow.call.evaluated[target] for use in tape.uses if use.site is site}
    for use in tape.uses:
        for node in use.flow.path:
            step = node.step and next(
                (s for s in node.step.chain() if s.statement is statement), None
            )
            if step and not (step in own and own[step][0] < node.time < own[step][1]):
                return False
    return True


def _nest(recordings: list[Recording]) -> None:
    """Of two blocks that overlap, the one that ends later has to hold the other."""
    by_list: dict[int, list[Recording]] = defaultdict(list)
    for recording in recordings:
        by_list[id(recording.region.statements)].append(recording)
    for neighbours in by_list.values():
        closed: list[Recording] = []
        for outer in sorted(neighbours, key=lambda r: r.region.end + bool(r.hoists) / 2):
            while closed and closed[-1].region.end + bool(closed[-1].hoists) > outer.region.first:
                outer.is_nested = closed[-1].is_nested = True
                first = min(closed.pop().region.first, outer.region.first)
                outer.region = replace(outer.region, first=first)
            closed.append(outer)


def is_persistent(tape: Tape) -> bool:
    if tape.constructor or any(site.function == "hessians" for site in tape.sites):
        return True
    # Only for a persistent tape does a branch get all its outputs when it is made.
    if any(branches.differentiated_again(use.flow) for use in tape.uses):
        return True
    region = tape.recordings[0].region
    cell_at = region.source.document.cell_at
    by_opening: dict[object, list[Step]] = defaultdict(list)
    for use in tape.uses:
        assert use.owner is not None
        top = region.step_of(use.step, use.owner)
        if cell_at(top.statement.lineno) != cell_at(region.opener.lineno):
            return True  # a cell may be run again
        if any(frame.entered is not Entered.DIRECTLY for frame in use.hops):
            return True
        by_opening[top.within].append(use.step)
    return not all(
        _exclude_each_other(*pair)
        for steps in by_opening.values()
        for pair in combinations(sorted(steps, key=lambda step: step.start), 2)
    )


def _exclude_each_other(earlier: Step, later: Step) -> bool:
    shared = set(later.chain())
    own = [step for step in earlier.chain() if step not in shared]
    if not own:
        return False
    parting = own[-1].within
    if parting.parent and isinstance(parting.parent.statement, ast.If):
        other = next(step for step in later.chain() if step.within.parent is parting.parent)
        if (
            other.within.statements is not parting.statements
            and other.frame is parting.frame is parting.parent.frame
        ):
            return True
    returns = (step for step in own if isinstance(step.statement, ast.Return))
    in_try = any(isinstance(step.statement, ast.Try) for step in earlier.chain())
    frames = {step.frame for step in later.chain()}
    return not in_try and any(step.frame in frames for step in returns)
