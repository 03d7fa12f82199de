"""What Keras's attributes mean: which values are inputs, layer outputs and weights.

An attribute that is not listed gives a hidden tensor, on which no rewrite may rest.
"""

import ast
import re
from collections.abc import Mapping

from migrate.analysis import tf_names
from migrate.analysis.heap import UNSET, Value
from migrate.analysis.machine import Machine
from migrate.analysis.values import (
    ANY_TEXT,
    DATA,
    Box,
    Const,
    External,
    Instance,
    Kind,
    Node,
    Trait,
    candidates,
    nodes_in,
    present,
)
from migrate.symbolic.facts import (
    INERT,
    MAY_BE_INNER,
    Facts,
    Model,
    Read,
    Sort,
)
from migrate.symbolic.spelling import is_named_layer

_ENDS = {"input", "inputs", "output", "outputs"}
_DATA = re.compile(r"\w*(shape|size|name|dim)s?|units|filters|strides|padding|dtype|ndim")
_WEIGHTS = re.compile(
    r"((non_)?trainable_)?(weights|variables)|\w*kernel|bias|embeddings|gamma|beta"
)
_INPUT_LAYER = re.compile(r"input_layer|input(_layer)?_\d+")
_CALLBACK = re.compile(r"\bCallback$|\bcallbacks\.")
_HARMLESS = {"name", "_name", "stop_training", "history", "optimizer"}


class KerasAttributes:
    def __init__(self, facts: Facts, latest: Mapping[ast.AST, Read]) -> None:
        self.facts, self.latest = facts, latest
        self._trained_models: dict[Instance, Node] = {}

    def evaluate(self, m: Machine, expression: ast.expr, value: Value) -> Value:
        if isinstance(expression, ast.Compare):
            operands = [self.latest.get(part) for part in ast.iter_child_nodes(expression)]
            for node in nodes_in([value]):
                self.facts.links[node] += nodes_in(read.value for read in operands if read)
        if not isinstance(expression, (ast.Attribute, ast.Subscript)):
            return value
        read = self.latest.get(expression.value)
        holders = [o for o in present(read.value) if isinstance(o, Node)] if read else []
        if isinstance(expression, ast.Subscript):
            return self._item(m, expression, holders[0], value) if len(holders) == 1 else value
        if read and expression.attr == "model" and (trained := self._trained(m, read.value)):
            return trained
        if read and not holders and expression.attr in (*_ENDS, "layers"):
            bases = (o for o in present(read.value) if isinstance(o, Instance))
            holders = [o.base for o in bases if o.base and o.scope.get(expression.attr) is UNSET]
        return self._attribute(m, expression, holders, value) if holders else value

    def _trained(self, m: Machine, callback: Value) -> Node | None:
        """The `self.model` of a callback, which is whatever model it is handed to."""
        if not (isinstance(callback, Instance) and callback.cls):
            return None
        bases = (ast.unparse(base) for cls in callback.cls.lineage for base in cls.node.bases)
        if callback.scope.get("model") is not UNSET or not any(map(_CALLBACK.search, bases)):
            return None
        if callback not in self._trained_models:
            self._trained_models[callback] = m.foreign("self.model")
        return self._trained_models[callback]

    def _attribute(self, m: Machine, at: ast.Attribute, holders: list[Node], value: Value) -> Value:
        name = at.attr
        members = [member for holder in holders for member in candidates(holder)]
        own = (n.state.get(name) for n in members if n.state and n.foreign_since is None)
        if any(stored is not UNSET for stored in own):
            return value
        if _DATA.fullmatch(name):
            return DATA
        if name in _ENDS and all(member.label != "op" for member in members):
            return m.join([self._end(m, at, member) for member in members])
        if name == "layers":
            return self.facts.new_part(m, holders)
        if _WEIGHTS.fullmatch(name):
            kind = Kind.LIST if name.endswith(("weights", "variables")) else Kind.VARIABLE
            weights = self.facts.new(m, INERT, *holders, kind=kind)
            self.facts.weights[weights] = name
            return weights
        for node in nodes_in([value]):
            if Trait.INNER in node.traits and node.at is at:
                self.facts.sorts[node] = Sort.HIDDEN
        return value

    def _model(self, node: Node) -> Model | None:
        is_unseen = node.foreign_since is not None or Trait.UNSEEN in node.traits
        if is_unseen and node not in self.facts.models:
            self.facts.models[node] = Model(node, "")
        return self.facts.models.get(node)

    def _end(self, m: Machine, at: ast.Attribute, holder: Node) -> Value:
        """`.input`, `.output` or their plurals, of a model or a layer."""
        name, found = at.attr, self.facts.holders(holder)
        model = self._model(found[0][0]) if len(found) == 1 else None
        is_sequential = bool(model and model.maker.endswith("Sequential"))
        is_functional = bool(model and re.search(r"\.Model$|applications", model.maker))
        is_renamed = is_sequential and not found[0][1] and name in ("input", "output")
        if ast.unparse(at).endswith(".layers[0].input"):
            inputs = nodes_in([model.inputs or DATA]) if model and found[0][1] == 1 else ()
            is_renamed = is_functional and len(inputs) == 1
        elif model and found[0][1] == 1 and name == "input" and is_named_layer(at.value):
            is_renamed = bool(self._input_named(model, holder.label))
        # A helper may get a Sequential and another model, for which both spellings are the same.
        is_single = model and model.has_one_output and len(nodes_in([model.inputs or DATA])) == 1
        is_same = is_single and not found[0][1] and name in ("input", "output")
        if is_renamed or not is_same:
            self.facts.renamed_ends[at] = self.facts.renamed_ends.get(at, True) and is_renamed
        if model and not found[0][1]:
            if name.startswith("input"):
                return self._inputs(m, model, name)
            if name == "outputs":
                return self.facts.new(m, Sort.LAYER, holder, kind=Kind.LIST)
            node = self.facts.new(m, Sort.LAYER, holder)
            if not model.has_one_output:
                self.facts.unsure_outputs.add(node)
            return node
        is_listed = holder.is_item and holder.inputs[0] in self.facts.parts  # and not a slice
        index = holder.index if is_listed else None
        if model and found[0][1] == 1 and name in ("input", "output"):
            if given := self._input_named(model, holder.label):
                return given
            is_first = name == "input" and (index == 0 or _INPUT_LAYER.fullmatch(holder.label))
            if is_first or (is_functional and (name, index) in (("output", 0), ("input", 1))):
                return self._some_input(m, model, holder.label if index is None else index)
            is_named = name == "input" and "input" in holder.label and ANY_TEXT not in holder.label
            if is_named and model.inputs is None:
                key = f"{MAY_BE_INNER}{holder.label}"
                return model.own_inputs.get(key) or self._stand_in(m, model, key, Kind.TENSOR)
        node = self.facts.new(m, Sort.LAYER, holder)
        if name == "input" and index == 1 and not is_sequential:
            self.facts.unsure_inputs.add(node)
        return node

    def _input_named(self, model: Model, name: str) -> Node | None:
        for given in nodes_in([model.inputs or DATA]):
            own = self.facts.arguments[given].keywords.get("name")
            if own == Const(name) and self.facts.sort(given) is Sort.INPUT:
                return given
        return None

    def _inputs(self, m: Machine, model: Model, name: str) -> Value:
        if model.inputs is None:
            if name not in model.own_inputs:
                kind = Kind.LIST if name == "inputs" else Kind.TENSOR
                self._stand_in(m, model, name, kind)
            return model.own_inputs[name]
        given = model.inputs
        items = list(given.items.values) if isinstance(given, Box) else [given]
        if any(self.facts.sort(item) != Sort.INPUT for item in items) or (
            isinstance(given, Box) and (given.kind is dict or not given.items.exact)
        ):
            return self.facts.new(m, Sort.HIDDEN, model.node)
        return items[0] if name == "input" and len(items) == 1 else m.sequence(list, items)

    def _some_input(self, m: Machine, model: Model, layer: int | str) -> Value:
        if model.inputs is not None and len(nodes_in([model.inputs])) == 1:
            return self._inputs(m, model, "input")
        key = f"layer {layer}"
        return model.own_inputs.get(key) or self._stand_in(m, model, key, Kind.TENSOR)

    def _stand_in(self, m: Machine, model: Model, position: object, kind: Kind) -> Node:
        node = model.own_inputs[position] = self.facts.new(m, Sort.INPUT, model.node, kind=kind)
        self.facts.positions[node] = model, position
        return node

    def _item(self, m: Machine, at: ast.Subscript, holder: Node, value: Value) -> Value:
        sort = self.facts.sorts.get(holder)
        if holder.kind is Kind.LIST and sort is not None and sort in Sort.LAYER:
            one = Kind.TENSOR if sort else Kind.VARIABLE
            item = self.facts.new(
                m, sort, holder, kind=Kind.LIST if isinstance(at.slice, ast.Slice) else one
            )
            if holder in self.facts.weights:
                self.facts.weights[item] = self.facts.weights[holder]
            return item
        model, position = self.facts.positions.get(holder, (None, None))
        index = getattr(at.slice, "value", None)
        if model and position in ("input", "inputs") and isinstance(index, int):
            key = position, index
            return model.own_inputs.get(key) or self._stand_in(m, model, key, Kind.TENSOR)
        return value

    def alter(self, m: Machine, target: ast.expr, attribute: str) -> None:
        """Note that an attribute of what may be a layer or a model is set."""
        read = self.latest.get(target)
        if not read or attribute in _HARMLESS:
            return
        if any(tf_names.is_tensorflow(o.name) for o in present(read.value) if type(o) is External):
            self.facts.global_settings.append((m.run, m.heap.time, m.place))
        noted = self.facts.freezings if attribute == "trainable" else self.facts.alterations
        for node in nodes_in([read.value]):
            noted += [(holder, m.heap.time, m.place) for holder, _ in self.facts.holders(node)]
