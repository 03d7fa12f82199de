"""Layer outputs that a sub-model would not give as the old graph had them."""

import ast
import re
from collections import Counter

from migrate.analysis.values import (
    ANY_TEXT,
    NONE,
    Const,
    Function,
    Node,
    candidates,
    nodes_in,
    text_of,
)
from migrate.plan.flow import place_of
from migrate.plan.records import Finding, Refusal
from migrate.symbolic.contents import LOADED, package_of
from migrate.symbolic.facts import Facts, Sort, candidates_in
from migrate.symbolic.units import Unit

_IDLE_AT_INFERENCE = ("Dropout", "Noise", "ActivityRegularization")


def check(facts: Facts, unit: Unit) -> None:
    for node in unit.behind:
        if facts.arguments[node].keywords.get("stateful", Const(False)) != Const(False):
            message = "a second call of a stateful layer adds to the model's state updates"
            raise Refusal("RT232", message, place_of(node))
        if _is_given_its_input(facts, node):
            message = "a second call of the model would not start from the tensor that it is given"
            raise Refusal("RT232", message, place_of(node))
    roots = [member for node in unit.slice.root_nodes for member in candidates(node)]
    depths = {node: _depth(facts, node) for node in roots if Sort.LAYER in facts.sort(node)}
    for node, depth in depths.items():
        if depth > 1 and min(depths.values()) <= 1:
            _check_nested(facts, unit, node)
        if node in facts.unsure_inputs:
            message = "this may be the model's own input, or the output of its first layer"
            raise Refusal("RT233", message, place_of(node))
    is_copied = package_of(facts, unit) == "keras" and unit.feeds and unit.feeds.has_phase
    if is_copied and not unit.supplier and _reads_input_as_layer(facts, unit):
        raise Refusal("RT233", "a tensor is the model's input in one call, and not in another")
    _check_names(facts, unit)
    if sources := _sources(facts, unit):
        _check_passed_through(facts, unit, sources)


def _is_given_its_input(facts: Facts, node: Node) -> bool:
    """Only Input() and the applications are known to take a computed tensor as the input."""
    options, maker = facts.arguments[node].keywords, facts.made_by.get(node, "")
    if maker.endswith("clone_model"):
        return facts.arguments[node].get(1, "input_tensors") not in (None, NONE)
    given = nodes_in([options.get("input_tensor", NONE)]) if maker.endswith("InputLayer") else ()
    return any(facts.sort(tensor) not in Sort.PLACEHOLDER | Sort.INPUT for tensor in given)


def _sources(facts: Facts, unit: Unit) -> list[Node]:
    members = (m for call in unit.gradients for node in call.sources for m in candidates(node))
    return [member for member in members if Sort.LAYER in facts.sort(member)]


def source_may_be_input_layer(facts: Facts, unit: Unit) -> bool:
    """Calling a Keras 2.2 model gives a copy of an output that is an input; call() does not."""
    if unit.feeds and unit.feeds.has_phase:
        return False  # on Keras 3, call() drops the training flag
    holders = (n.inputs[0] for n in _sources(facts, unit) if n not in facts.applied and n.inputs)
    if package_of(facts, unit) != "keras":
        return False
    return _reads_input_as_layer(facts, unit) or any(
        holder not in facts.models
        and holder not in facts.made_by
        and not holder.index
        and ("input" in holder.label or not holder.label)
        for holder in holders
    )


def _reads_input_as_layer(facts: Facts, unit: Unit) -> bool:
    return any(facts.is_input_or_layer(read) for read, _ in unit.slice.roots)


def _check_names(facts: Facts, unit: Unit) -> None:
    """One sub-model may have to span several models, and Keras wants its names to be distinct."""
    if not (unit.feeds and unit.feeds.of_model[1:]):
        return
    layers = (node for node in unit.slice.root_nodes if Sort.LAYER in facts.sort(node))
    first: dict[str, Node] = {}
    for node in facts.behind(layers):
        maker = facts.made_by.get(node, "")
        is_whole = re.search(f"applications|clone_model|{LOADED}", maker) and node in facts.models
        name = "" if is_whole else text_of(facts.arguments[node].keywords.get("name"))
        if ANY_TEXT not in name and first.setdefault(name, node) is not node:
            pair = {node, first[name]}
            if not any(pair <= facts.behind([model]).keys() for model in facts.models):
                message = "two models are read, and their layers may have the same names"
                raise Refusal("RT232", message, place_of(node))


def _depth(facts: Facts, node: Node) -> int:
    return max((n for holder in node.inputs[:1] for _, n in facts.holders(holder)), default=0)


def _check_nested(facts: Facts, unit: Unit, node: Node) -> None:
    """In Keras 2.0, a Sequential that began with a model went on from that model's tensors."""
    fed = unit.feeds.of_model if unit.feeds else []
    outer = {holder for first in node.inputs[:1] for holder, _ in facts.holders(first)}
    begins = len(fed) == 1 and fed[0].text.endswith(".layers[0].input")
    own = (inner for part in unit.slice.parts for inner in ast.walk(part.node))
    functions = (call.frame.function.node for call in unit.gradients if call.frame.function)
    nodes = (*own, *(inner for function in functions for inner in ast.walk(function)))
    # With a fallback for None, the original runs on later versions too, and gives zeros.
    falls_back = any(isinstance(n, ast.Constant) and n.value is None for n in nodes)
    is_old = package_of(facts, unit) == "keras" and facts.makers(outer).endswith("Sequential")
    if not (begins and is_old) or falls_back:
        message = "a layer of a nested model gives its tensor in that model, not in the outer one"
        raise Refusal("RT232", message, place_of(node))
    message = "like the original, this runs only on Keras 2.0: it reads a nested model's layer"
    unit.notes.append(Finding("RT332", message, place_of(node)))


def _check_passed_through(facts: Facts, unit: Unit, sources: list[Node]) -> None:
    """In a second call, a layer that does nothing gives the very tensor that it was given."""
    calls = {node: facts.applied[node] for node in unit.behind if node in facts.applied}
    uses = Counter(given for _, inputs in calls.values() for given in inputs)
    uses.update(n for model in facts.models.keys() & unit.behind for n in facts.links[model])
    # The loss may read the layer's input too, under a name that does not show it.
    has_bypass = _reads_several_layers(facts, unit)
    shared = [c for c, inputs in calls.values() if any(uses[given] > 1 for given in inputs)]
    direct = {n for node in sources if node in calls for n in candidates_in(calls[node][0])}
    asked = {_name_asked(source) for source in sources if source not in facts.applied}
    for layer in unit.behind if has_bypass else [n for c in shared for n in candidates_in(c)]:
        maker = facts.made_by.get(layer, "")
        name = text_of(facts.arguments[layer].keywords.get("name"))
        is_source = layer in direct or (name in asked and ANY_TEXT not in name)
        may_be_source = is_source or any(ANY_TEXT in text for text in asked)
        is_idle = any(kind in maker for kind in _IDLE_AT_INFERENCE)
        if (may_be_source and _is_identity(facts, layer)) or (is_source and is_idle):
            message = "the source may be this layer's output, which is its input passed on"
            raise Refusal("RT232", message, place_of(layer))


def _reads_several_layers(facts: Facts, unit: Unit) -> bool:
    targets = (target for call in unit.gradients for target in call.targets)
    read = (n for n in facts.behind(targets, Sort.DERIVED) if n.is_op)
    return len({n.inputs[:1] for n in read if facts.sort(n) in (Sort.LAYER, Sort.INPUT)}) > 1


def _name_asked(source: Node) -> str:
    return next((layer.label for layer in source.inputs[:1]), "") or ANY_TEXT


def _is_identity(facts: Facts, layer: Node) -> bool:
    kind = facts.made_by.get(layer, "").rpartition(".")[2]
    first = facts.arguments[layer].get(0, "activation", "function")
    if kind == "Lambda" and isinstance(first, Function):
        body = first.node.body
        result = getattr(body[-1], "value", None) if isinstance(body, list) else body
        names = [arg.arg for arg in first.node.args.args]
        return isinstance(result, ast.Name) and result.id in names and not _rebinds(first)
    is_linear = first in (NONE, Const("linear")) or getattr(first, "name", "").endswith("linear")
    return kind in ("Layer", "Identity") or (kind == "Activation" and is_linear)


def _rebinds(function: Function) -> bool:
    return any(isinstance(node, (ast.Assign, ast.AugAssign)) for node in ast.walk(function.node))
