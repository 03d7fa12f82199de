"""What the rules for predict() and evaluate() share: finding the calls, and when not to fix."""

import ast
from collections.abc import Callable, Iterable, Iterator

from migrate.analysis.heap import Value
from migrate.analysis.values import NONE, Box, Const, Instance, Kind, Node, is_data, leaves, present
from migrate.checks import naming
from migrate.checks.chain import Chain
from migrate.checks.evidence import Evidence
from migrate.checks.nodes import closure
from migrate.checks.observe.facts import (
    OTHER_FLOATS,
    Break,
    Facts,
    Prediction,
    is_derived,
    is_numpy_call,
    items_at,
    receiver_of,
)
from migrate.checks.patches import Fix, NoFix, Patch
from migrate.checks.rule import Finding, attempt, quote

_ONLY_CHANGE_THE_WORK = {"verbose", "batch_size", "workers", "use_multiprocessing"}
# The batch and its labels, then batch_size and verbose where the method has them.
_MOST_POSITIONAL = {"predict": 3, "predict_on_batch": 1, "evaluate": 4, "test_on_batch": 2}

Rewrite = Callable[[Evidence, Node], Iterable[Patch]]


def findings(
    evidence: Evidence, methods: tuple[str, ...], gives: str, rewrite: Rewrite
) -> Iterator[Finding]:
    predictions = evidence.facts.predictions
    for chain in evidence.chains if predictions else ():
        every = [chain.predicted_by] if chain.predicted_by else chain.broken_by(Break.PREDICTION)
        nodes = [node for node in every if predictions[node].method in methods]

        def fix(chain: Chain = chain, nodes: list[Node] = nodes) -> Fix:
            _require_sure(evidence, chain, nodes)
            rewritten = (patch for node in nodes for patch in rewrite(evidence, node))
            return (*rewritten, *_back_to_arrays(evidence.facts, nodes))

        patches = attempt(fix) if nodes else ()
        for node in nodes:
            prediction = predictions[node]
            loss = "lacks a part" if chain.is_linked else "is lost"
            yield Finding(
                f"the gradient for {quote(chain.expression)} {loss}, because"
                f" {prediction.method}() gives {gives}, which no tape can follow",
                chain.flow.gradient.place,
                prediction.place,
                "the chain breaks here",
                patches,
                skews=chain.is_linked,
            )


def _require_sure(evidence: Evidence, chain: Chain, nodes: list[Node]) -> None:
    executions = _executions(evidence.facts, nodes)
    # Beside a model that the gradient does flow through, it may be left out on purpose.
    is_partial = chain.is_linked and chain.is_tracked
    if chain.doubt or (is_partial and chain.flow.model_calls) or _has_rival(chain):
        raise NoFix
    if _meets_another_dtype(chain, executions) or any(
        _has_unseen_users(evidence, chain, node) for node in nodes
    ):
        raise NoFix
    if node := chain.predicted_by:  # an inner tensor is followed only after something that is
        has_weights = evidence.facts.predictions[node].model.starts_with_weights
        if not (has_weights and chain.flow.tape.watches_variables):
            raise NoFix
    for node in executions:
        if node not in chain.way and not any(tape.block_at(node.time) for tape in evidence.tapes):
            raise NoFix
    for other in evidence.chains:
        works = other.flow.tape.run is chain.flow.tape.run and other.is_linked and other.is_tracked
        if (
            works
            and executions.isdisjoint(other.dead_terms)
            and not executions.isdisjoint(other.flow.ways(other.same, Break.PREDICTION))
        ):
            raise NoFix  # for that gradient, it supplies fixed targets


def _has_unseen_users(evidence: Evidence, chain: Chain, node: Node) -> bool:
    """Whether code that leads to no tape, and so was not run, may count on getting an array."""
    assert node.step is not None
    frames = set(node.step.frame.chain()).difference(chain.flow.tape.step.frame.chain())
    names = {getattr(frame.function.node, "name", "") for frame in frames if frame.function}
    stores = (n for n in ast.walk(node.step.statement) if isinstance(n, ast.Attribute))
    names |= {n.attr for n in stores if isinstance(n.ctx, ast.Store)}
    return not all(
        evidence.was_run(source.index.parent[use]) or evidence.was_run(use)
        for name in filter(None, names)
        for source in evidence.project.containing(name)
        for use in (source.index.reads.get(name, []) if source.parsed else ())
        if isinstance(getattr(use, "ctx", None), ast.Load)
    )


def _executions(facts: Facts, nodes: list[Node]) -> set[Node]:
    calls = {node.at for node in nodes}
    return {node for node in facts.predictions if node.at in calls}


def _back_to_arrays(facts: Facts, nodes: list[Node]) -> Iterator[Patch]:
    """The result turns into a tensor for all who use it, so those who need an array ask for one."""
    executions = _executions(facts, nodes)
    if not executions.isdisjoint(closure(facts.serialised, _derived)):
        raise NoFix
    for (source, holder), values in facts.array_uses.items():
        origins = [closure([value], _derived) for value in values]
        if all(map(executions.isdisjoint, origins)):
            continue
        is_choice = any(len(node.may_be) > 1 for origin in origins for node in origin)
        is_written = not isinstance(getattr(source.index.parent[holder], "ctx", None), ast.Load)
        if is_choice or is_written or any(map(executions.isdisjoint, origins)):
            raise NoFix
        if not isinstance(holder, (ast.Name, ast.Attribute, ast.Subscript, ast.Call)):
            raise NoFix
        if any(node.at is holder for node in nodes):
            raise NoFix
        is_copied = getattr(source.index.parent[holder], "attr", "") == "copy"
        wholes = (facts.predictions[value] for value in values if value in executions)
        if is_copied and not all(whole.model.has_one_output for whole in wholes):
            raise NoFix  # a list of outputs has a copy() too, and no numpy()
        end = source.document.span(holder)[1]
        yield Patch(source, end, end, ".numpy()")


def _has_rival(chain: Chain) -> bool:
    """Whether two predictions lie side by side, so that either may be the fixed target."""
    flow, allowed = chain.flow, Break.PREDICTION | Break.AFTER
    for term in flow.terms:
        way = flow.ways(chain.roots, allowed, [term])
        for call in {
            node.at for node in way if node in flow.facts.predictions and node in chain.way
        }:

            def around(node: Node, call: object = call) -> list[Node]:
                return [] if node.at is call and node.is_op else [*flow.inputs(node, allowed)]

            if not closure([term], around).keys().isdisjoint(chain.roots):
                return True
    return False


def overridden(prediction: Prediction) -> set[str]:
    """What the project's own subclass defines."""
    cls = prediction.receiver.cls if isinstance(prediction.receiver, Instance) else None
    return {name for ancestor in (cls.lineage if cls else ()) for name in ancestor.scope.slots}


def spelled_call(prediction: Prediction, *parameters: str) -> ast.Call:
    """The call, if all its other arguments may be dropped."""
    call = prediction.place.node
    assert isinstance(call, ast.Call)
    others = {keyword.arg for keyword in call.keywords} - {*parameters, *_ONLY_CHANGE_THE_WORK}
    if prediction.arguments.keywords.get("steps") in (NONE, Const(1)):
        others -= set() if "batch_size" in prediction.arguments.keywords else {"steps"}
    most = _MOST_POSITIONAL[prediction.method]
    if others or len(call.args) > most or any(isinstance(a, ast.Starred) for a in call.args):
        raise NoFix
    return call


def as_tensors(
    facts: Facts, node: Node, given: ast.expr, value: Value | None, is_input: bool = True
) -> tuple[str, Fix]:
    """The text of a batch with its arrays converted, and the import that this takes."""
    if value is None or not present(value):
        raise NoFix
    found = list(leaves([value], node.time))
    if not all(is_data(v) or (isinstance(v, Node) and v not in facts.datasets) for v in found):
        raise NoFix  # a dataset or a generator holds many batches
    boxes = [items_at(box, node.time) for box in present(value) if isinstance(box, Box)]
    if not all(items.exact for items in boxes):
        raise NoFix
    document = node.source.document
    if is_input and isinstance(given, ast.Call) and is_numpy_call(given):
        return document.source(receiver_of(given)), ()
    text, members = document.source(given), list(leaves([value], node.time, keys=False))

    def may_be_array(member: Value) -> bool:
        if not isinstance(member, Node):
            return True
        if is_input:  # a model converts what is not known to be an array, but a loss may not
            return _stays_an_array(facts, member)
        return facts.is_array(member) or member.kind is Kind.UNKNOWN

    if not any(map(may_be_array, members)):
        return text, ()
    assert node.step is not None
    tf, imports = naming.tensorflow(node.step)
    if not boxes or _is_table(given):
        return f"{tf}.convert_to_tensor({text})", imports
    if any(isinstance(item, Box) for items in boxes for item in items.values):
        raise NoFix  # rows of numbers, or inputs in groups
    return f"{tf}.nest.map_structure({tf}.convert_to_tensor, {text})", imports


def _is_table(given: ast.expr) -> bool:
    """Whether the lists spell the rows of one input, and not one item for each input."""
    rows = given.elts if isinstance(given, ast.List) else []
    return bool(rows) and all(isinstance(row, (ast.List, ast.Constant)) for row in rows)


def _meets_another_dtype(chain: Chain, executions: set[Node]) -> bool:
    """An op converts an array to the dtype of its other inputs, but raises on a tensor."""
    facts = chain.flow.facts

    def is_other(node: Node) -> bool:
        return not facts.is_array(node) and facts.dtypes.get(node) in OTHER_FLOATS

    for op in chain.way:
        arrays = [n for n in op.inputs if facts.is_array(n)]
        if op.label != "cast" and not executions.isdisjoint(closure(arrays, _derived)):
            is_converted = op.label == "convert_to_tensor" and is_other(op)
            if is_converted or (not op.label and any(map(is_other, closure([op], _derived)))):
                return True
    return False


def _derived(node: Node) -> tuple[Node, ...]:
    return node.inputs if is_derived(node) else ()


def _stays_an_array(facts: Facts, node: Node) -> bool:
    return facts.is_array(node) and facts.predictions.keys().isdisjoint(closure([node], _derived))
