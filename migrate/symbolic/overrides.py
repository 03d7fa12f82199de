"""Guided backpropagation: a model that is built under one gradient override is called under it."""

import json
import re

from migrate.analysis.trace import Step
from migrate.analysis.values import ANY_TEXT, Kind, Node, Trait, text_of
from migrate.plan.enclosures import closes_over_tensors
from migrate.plan.flow import place_of
from migrate.plan.records import Refusal
from migrate.symbolic.facts import Facts, Sort, items_at
from migrate.symbolic.units import Unit

_ACTIVATION = re.compile(r"\w*[Ee]lu6?|Softplus|Softsign")
"""Ops that no operator makes, and no function whose name does not say so."""
_GIVES_SHAPE = {"input_shape", "input_dim", "batch_input_shape"}


def find(facts: Facts, unit: Unit) -> str:
    """The text of the override, if there is one. Raise unless it covers the model and no more."""
    under = [node for node in unit.behind if Trait.OVERRIDE in node.traits]
    if not under:
        return ""
    run, first = unit.gradients[0].run, under[0]
    scopes = {scope for node in under for scope in _scopes(facts, node)}
    if len(scopes) != 1 or "escaped override" in run.keywords_seen:
        raise _refusal("the ops are not under one override", first)
    (scope,) = scopes
    items = items_at(facts.overrides[scope], first.time)
    table = (
        dict(zip(map(text_of, items.keys), map(text_of, items.values), strict=False))
        if items
        else {}
    )
    if not (items and items.exact and table) or ANY_TEXT in "".join([*table, *table.values()]):
        raise _refusal("which gradients are overridden is not known", first)
    if any(setting.phase != 0 for setting in facts.phase_settings[run]):
        raise _refusal("the training phase would not reach a model under an override", first)
    if closes_over_tensors(run, unit.slice.anchor):
        raise _refusal("the registered gradient takes a tensor from outside", first)
    copies = {node for node in under if facts.made_by.get(node, "").endswith("clone_model")}
    only_originals = facts.behind(copies).keys() - facts.behind(unit.wanted, stops=copies)
    for node in (node for node in unit.behind if node not in only_originals):
        _check(facts, unit, node, all(map(_ACTIVATION.fullmatch, table)))
    for call in unit.gradients:
        if any(facts.sort(node) is not Sort.INPUT for node in call.sources):
            raise Refusal("RT231", "under an override, the source has to be an input", call.place)
        if any(node.gradient for node in facts.behind(call.targets)):
            raise Refusal("RT231", "it is a higher derivative under an override", call.place)
    if unit.supplier or unit.supplies or unit.slice.bindings or unit.is_in_graph:
        raise _refusal("the model is built under an override, and not called on what is fed", first)
    return json.dumps(table)


def _scopes(facts: Facts, node: Node) -> list[Step]:
    return [step for step in node.step.chain() if step in facts.overrides] if node.step else []


def _check(facts: Facts, unit: Unit, node: Node, only_activations: bool) -> None:
    maker, is_under = facts.made_by.get(node, ""), Trait.OVERRIDE in node.traits
    if not node.is_op:
        return
    if Sort.DERIVED in facts.sort(node) and unit.slice.part_at(node.time):
        is_opaque = node in facts.layer_calls or Trait.UNSEEN in node.traits
        if is_under and (is_opaque or not only_activations or re.search("elu|soft[ps]", maker)):
            raise _refusal("the override may apply to the loss as well as the model", node)
        return
    is_layer = node.kind is Kind.OBJECT and ".layers." in maker
    is_whole_model = node in facts.models and not maker.endswith(".Model")
    if not is_under and (is_layer or is_whole_model or node in facts.layer_calls):
        raise _refusal("this part of the model is built outside the override", node)
    if maker.endswith("Sequential"):
        parts = facts.links[node]
        shaped = any(_GIVES_SHAPE & facts.arguments[part].keywords.keys() for part in parts)
        if not (shaped or "Input" in facts.makers(parts)):
            raise _refusal("this model may get its ops only after the override has ended", node)


def _refusal(message: str, node: Node) -> Refusal:
    return Refusal("RT231", message, place_of(node))
