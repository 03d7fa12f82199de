"""A target that is computed or sliced once the tape has stopped recording."""

import ast
from collections.abc import Iterator
from functools import partial
from itertools import takewhile

from migrate.analysis import syntax
from migrate.analysis.project import Source
from migrate.analysis.trace import Step
from migrate.analysis.values import Node, candidates
from migrate.checks import naming, patches
from migrate.checks.evidence import Evidence
from migrate.checks.flow import Flow
from migrate.checks.nodes import passed_on
from migrate.checks.observe.facts import Break, argument_of, place_of
from migrate.checks.observe.tapes import Gradient, Tape
from migrate.checks.patches import Fix, NoFix, Patch
from migrate.checks.rule import Finding, Rule, attempt

_HOPELESS = Break.NUMPY | Break.DISCRETE | Break.ASSIGNMENT | Break.BEFORE
_MAY_NOT_RUN = (ast.Lambda, ast.IfExp, ast.BoolOp, ast.SetComp)
_Comprehension = ast.ListComp | ast.DictComp | ast.GeneratorExp


def _search(evidence: Evidence) -> Iterator[Finding]:
    facts = evidence.facts
    for flow in evidence.flows:
        lost = [chain for chain in flow.chains if not chain.is_linked]
        ops = {op for chain in lost for op in chain.broken_by(Break.AFTER)}
        ops |= _late_targets(evidence, flow)
        mendable = (op for op in ops if op not in facts.cuts or op in facts.predictions)
        late = sorted(mendable, key=lambda op: op.time)
        if late and not any(chain.allowed & _HOPELESS for chain in lost):
            is_sure = not any(chain.doubt for chain in lost)
            yield Finding(
                f"the gradient is {'None' if lost else 'wrong or None'}, because part of the target"
                " is computed after the tape has stopped recording",
                flow.gradient.place,
                place_of(late[0]),
                "this is not recorded",
                attempt(partial(_fix, evidence, flow, late)) if is_sure else (),
                skews=not lost,
            )


def _late_targets(evidence: Evidence, flow: Flow) -> set[Node]:
    """The late ops behind one of several targets, or behind one of the choices for a target."""
    targets = [node for target in flow.gradient.targets for node in candidates(target)]
    unseen = [t for t in targets if Break.AFTER in flow.breaks(t) and not passed_on(t)]
    unseen = [node for node in unseen if node.step and evidence.is_reached(node.step)]
    # Under a test of its own, the call may never meet what another test leads to.
    tests = {step for step in flow.gradient.step.chain() if isinstance(step.statement, ast.If)}
    unseen = [node for node in unseen if node.step and tests.issubset(node.step.chain())]
    if not unseen or len(targets) == 1 or len(flow.tape.blocks) > 1:
        return set()
    way = flow.ways([node for chain in flow.chains for node in chain.roots], Break.AFTER, unseen)
    return {
        n for n in way if n.at and n.inputs and not passed_on(n) and flow.breaks(n) is Break.AFTER
    }


def _fix(evidence: Evidence, flow: Flow, late: list[Node]) -> Iterator[Patch]:
    gradient = flow.gradient
    around = {*gradient.step.chain(), *(s for b in flow.tape.blocks for s in b.step.chain())}
    steps: dict[Step, None] = {}
    for op in late:
        chain = list(op.step.chain()) if op.step else []
        if gradient.step in chain:
            return iter(_name_the_target(gradient))  # the next pass then finds a statement to move
        own = [step for step in chain if step not in around]
        if not own:
            return _name_the_items(op)
        steps[own[-1]] = None
    extend, enter = (partial(way, evidence, flow.tape, list(steps)) for way in (_extend, _enter))
    return iter(attempt(extend, enter))


def _extend(evidence: Evidence, tape: Tape, steps: list[Step]) -> Fix:
    """Indent what follows the block, as far as the last of the statements."""
    opening = tape.blocks[-1].step
    statement, source = opening.statement, opening.frame.source
    assert isinstance(statement, ast.With)
    if len(tape.blocks) > 1 or any(step.within is not opening.within for step in steps):
        raise NoFix
    taken = opening.within.steps[opening.index + 1 : steps[-1].index + 1]
    for step in taken:
        asks = any(step.start < gradient.time < step.end for gradient in tape.gradients)
        if step not in steps and (asks or not isinstance(step.statement, ast.Assign)):
            raise NoFix
    items = statement.items
    is_only_tapes = len(items) == 1 or all("Tape" in ast.unparse(item) for item in items)
    if not (is_only_tapes and source.document.starts_line(statement.body[0])):
        raise NoFix
    margin = source.document.indentation(statement.body[0])
    return patches.reindent(source, [step.statement for step in taken], margin, since=statement)


def _enter(evidence: Evidence, tape: Tape, steps: list[Step]) -> Iterator[Patch]:
    """Put each run of the statements in a `with tape:` of its own."""
    runs: list[list[Step]] = []
    for step in steps:
        if runs and runs[-1][-1].within is step.within and runs[-1][-1].index + 1 == step.index:
            runs[-1].append(step)
        else:
            runs.append([step])
    for run in runs:
        name = next(naming.names_for(tape.node, run[0]), None)
        if name is None or not _may_enter(evidence, run[0].statement, name):
            raise NoFix
        source, statements = run[0].frame.source, [step.statement for step in run]
        yield patches.lines_before(source, statements[0], [f"with {name}:"])
        yield from patches.reindent(source, statements, patches.deeper(source, statements[0]))


def _may_enter(evidence: Evidence, statement: ast.stmt, name: str) -> bool:
    """Whether the name is a tape at rest each time that the statement runs."""
    for step in evidence.trace.steps[statement]:
        value = naming.value_at(step, name)
        tape = next((tape for tape in evidence.tapes if tape.node is value), None)
        if tape is None or tape.block_at(step.start):
            return False
    return True


def _name_the_target(gradient: Gradient) -> Iterator[Patch]:
    source, statement = gradient.place.source, gradient.step.statement
    target = argument_of(gradient.call, 0, "target", "ys")
    path = list(
        takewhile(lambda node: node is not statement, source.index.ancestors(gradient.call))
    )
    loops = [node for node in path if isinstance(node, _Comprehension)]
    is_simple = isinstance(statement, (ast.Assign, ast.AugAssign, ast.Expr, ast.Return, ast.Assert))
    if target is None or not is_simple or any(isinstance(node, _MAY_NOT_RUN) for node in path):
        raise NoFix
    document, name = source.document, naming.fresh(source, statement, "target")
    text = document.source(target)
    if any(isinstance(node, ast.NamedExpr) for node in ast.walk(statement)) or len(loops) > 1:
        raise NoFix
    if loops:
        many = naming.fresh(source, statement, "targets")
        start, end = _clauses(source, loops[0])
        line = f"{many} = [{text} for {document.text[start:end]}]"
        yield Patch(source, start, end, _over_targets(source, loops[0], target, name, many))
    else:
        needs_brackets = "\n" in text and not isinstance(target, (ast.Call, ast.List))
        line = f"{name} = ({text})" if needs_brackets else f"{name} = {text}"
    yield patches.lines_before(source, statement, [line])
    yield patches.replace(source, target, name)


def _name_the_items(op: Node) -> Iterator[Patch]:
    """The targets that a `for` around the call makes as it goes."""
    loop, source = op.step and op.step.statement, op.source
    if not isinstance(loop, ast.For) or op.at not in (loop, *ast.walk(loop.iter)):
        raise NoFix
    called = [ast.unparse(n.func) for n in ast.walk(loop.iter) if isinstance(n, ast.Call)]
    if not all(name in ("enumerate", "zip") or name.endswith(".unstack") for name in called):
        raise NoFix  # a generator may count on what the body does
    name, text = naming.fresh(source, loop, "targets"), source.document.source(loop.iter)
    is_listed = bool(called) and called[0].endswith(".unstack")
    yield patches.lines_before(source, loop, [f"{name} = {text if is_listed else f'list({text})'}"])
    yield patches.replace(source, loop.iter, name)


def _clauses(source: Source, loop: _Comprehension) -> tuple[int, int]:
    """The span from just after the first `for` to the closing bracket."""
    document = source.document
    start, end = document.span(loop.generators[0].target)[0], document.span(loop)[1] - 1
    is_bare = document.text[document.span(loop)[0] : start].rstrip().endswith("for")
    if not is_bare or "#" in document.text[start:end]:
        raise NoFix
    return start, end


def _over_targets(
    source: Source, loop: _Comprehension, target: ast.expr, name: str, many: str
) -> str:
    """Clauses that go through the listed targets, and give the rest what it had before."""
    first, *more = loop.generators
    bound = {n.id for c in loop.generators for n in ast.walk(c.target) if isinstance(n, ast.Name)}
    others = set(ast.walk(loop)).difference(ast.walk(target), *map(ast.walk, loop.generators))
    if not any(isinstance(node, ast.Name) and node.id in bound for node in others):
        return f"{name} in {many}"
    is_range = isinstance(first.iter, ast.Call) and syntax.dotted(first.iter.func) == ["range"]
    if more or first.ifs or not is_range:  # anything else may not give the same a second time
        raise NoFix
    counter, counted = map(source.document.source, (first.target, first.iter))
    return f"{counter}, {name} in zip({counted}, {many})"


RULE = Rule(
    "RT508",
    "the target is computed after the block",
    why="""
    A tape records nothing after its block, not even `y[0]` in the arguments of `gradient()`. The
    same goes for an inner gradient that an outer tape is to differentiate.
    """,
    next_step="move the computation into the block, or enter the tape again for it",
    example="""
      x = tf.constant([3.0])
      with tf.GradientTape() as tape:
          tape.watch(x)
          squares = x * x
    - y = squares[0]
    +     y = squares[0]
      assert tape.gradient(y, x) == 6.0
    """,
    search=_search,
    fixes=True,
)
