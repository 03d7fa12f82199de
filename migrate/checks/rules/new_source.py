"""A source that is a new tensor, such as a slice of the one that the target uses."""

import ast
from collections.abc import Iterator
from functools import partial

from migrate.analysis.values import Kind
from migrate.checks import naming, patches
from migrate.checks.chain import Chain
from migrate.checks.evidence import Evidence
from migrate.checks.observe.facts import argument_of, place_of
from migrate.checks.observe.tapes import Gradient
from migrate.checks.patches import NoFix, Patch
from migrate.checks.rule import Finding, Rule, attempt, quote

_GIVE_SPARSE_GRADIENTS = ("gather", "gather_nd", "embedding_lookup", "boolean_mask", "take")


def _search(evidence: Evidence) -> Iterator[Finding]:
    for chain in evidence.chains:
        source, gradient = chain.source, chain.flow.gradient
        if whole := sliced_from(chain):
            why, fix = "a slice", attempt(partial(_fix, chain, whole))
        elif _is_new(chain) and source.at in gradient.values and source.time > gradient.step.start:
            why, fix = "made in the call", ()
        elif _is_new(chain) and _is_younger_than_the_target(chain):
            why, fix = "made after the target", ()
        elif _is_unused_copy(chain):
            why, fix = "a copy of the array that the block reads", ()
        else:
            continue
        yield Finding(
            f"the gradient is None, because {quote(chain.expression)} is {why}:"
            " a new tensor, which the target never used",
            gradient.place,
            None if source.at in gradient.values else place_of(source),
            "it is made here",
            fix,
        )


def _is_new(chain: Chain) -> bool:
    source = chain.source
    if not source.is_op or source.may_be or source.foreign_since is not None:
        return False
    if source.kind is Kind.VARIABLE:  # `tf.Variable(x)` in the call
        return source.at is chain.expression and source in chain.flow.facts.assignments
    return source.kind is Kind.TENSOR and bool(source.inputs) and not (chain.is_linked or chain.way)


def _is_younger_than_the_target(chain: Chain) -> bool:
    targets = chain.flow.gradient.targets
    is_plain = chain.is_whole and chain.is_ordinary and bool(targets)
    return is_plain and all(target.time < chain.source.time for target in targets)


def _is_unused_copy(chain: Chain) -> bool:
    flow, source = chain.flow, chain.source
    if len(flow.chains) > 1 or source.label != "convert_to_tensor" or not _is_new(chain):
        return False
    ops = (node for node in flow.behind if flow.tape.block_at(node.time))
    array = source.inputs[0]
    return flow.facts.is_array(array) and any(array in op.inputs for op in ops)


def sliced_from(chain: Chain) -> Chain | None:
    """The chain of the tensor that the target uses, if the source is an unused slice of it."""
    source, flow = chain.source, chain.flow
    if not (isinstance(source.at, ast.Subscript) and _is_new(chain) and len(source.inputs) == 1):
        return None
    whole = Chain(flow, source.inputs[0], source.at.value, True)
    if isinstance(whole.expression, ast.Subscript) and (outer := sliced_from(whole)):
        return outer
    # A target may well use one slice and not another.
    uses = [use for use in whole.first_uses if not isinstance(use.at, ast.Subscript)]
    return whole if uses or (whole.first_uses and source.at is chain.expression) else None


def _fix(chain: Chain, whole: Chain) -> Iterator[Patch]:
    gradient, sliced, step = chain.flow.gradient, chain.source.at, chain.source.step
    source, call = gradient.place.source, gradient.call
    assert isinstance(sliced, ast.Subscript) and step is not None
    is_here = sliced is chain.expression
    if not (is_here or (chain.is_whole and naming.means_the_same(sliced, step, gradient))):
        raise NoFix
    if not gradient.method.startswith("gradient"):
        raise NoFix
    document = chain.source.source.document
    index = document.text[document.span(whole.expression)[1] : document.span(sliced)[1]]
    if not index.startswith("["):
        raise NoFix
    sources = argument_of(call, 1, "sources", "xs")
    user = source.index.parent[call]
    if isinstance(user, ast.Return) and isinstance(sources, ast.List):
        # Once the list has a name, the next pass can slice one of its items.
        name = naming.fresh(source, user, "gradients")
        yield patches.lines_before(source, user, [f"{name} = {source.document.source(call)}"])
        yield patches.replace(source, call, name)
        return
    opening = closing = ""
    weights = [node for node in whole.same if node in chain.flow.facts.owners]
    may_be_table = any(node.label not in ("kernel", "bias") for node in weights)
    if may_be_table or any(use.label in _GIVE_SPARSE_GRADIENTS for use in whole.ops):
        tf, imports = naming.tensorflow(gradient.step)
        opening, closing = f"{tf}.convert_to_tensor(", ")"
        yield from imports
    yield patches.replace(source, chain.expression, document.source(whole.expression))
    is_only = getattr(sources, "elts", []) == [chain.expression]
    is_picked = is_only and isinstance(user, ast.Subscript) and ast.unparse(user.slice) == "0"
    if sources is chain.expression or is_picked:
        start, end = source.document.span(
            user if isinstance(user, ast.Subscript) and is_picked else call
        )
        yield from (Patch(source, start, start, opening), Patch(source, end, end, closing + index))
    else:
        name = _unpacked_as(gradient, sources, chain.expression)
        line = f"{name} = {opening}{name}{closing}{index}"
        yield patches.line_after(source, gradient.step.statement, line)


def _unpacked_as(gradient: Gradient, sources: ast.expr | None, expression: ast.expr) -> str:
    statement, given = gradient.step.statement, getattr(sources, "elts", [])
    if isinstance(statement, ast.Assign) and statement.value is gradient.call:
        names = getattr(statement.targets[0], "elts", [])
        is_plain = all(isinstance(name, ast.Name) for name in names) and len(statement.targets) == 1
        if is_plain and expression in given and len(names) == len(given):
            return ast.unparse(names[given.index(expression)])
        is_list = isinstance(sources, ast.List) and not any(
            isinstance(g, ast.Starred) for g in given
        )
        if is_list and expression in given and isinstance(statement.targets[0], ast.Name):
            return f"{statement.targets[0].id}[{given.index(expression)}]"
    raise NoFix


RULE = Rule(
    "RT507",
    "the source is a new tensor that the target never used",
    why="""
    Slicing, reshaping or converting makes a new tensor. The target was computed from the original,
    so its gradient for the new one is None. `--fix` handles slices.
    """,
    next_step="take the gradient for the whole tensor, and slice that",
    example="""
      x = tf.constant([3.0, 4.0])
      with tf.GradientTape() as tape:
          tape.watch(x)
          y = tf.reduce_sum(x * x)
    - assert tape.gradient(y, x[0]) == 6.0
    + assert tape.gradient(y, x)[0] == 6.0
    """,
    search=_search,
    fixes=True,
)
