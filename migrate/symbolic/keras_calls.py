"""What Keras's calls mean: which make models, inputs and layer outputs, and which evaluate."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Mapping

from migrate.analysis import calls, tf_names
from migrate.analysis.heap import Value
from migrate.analysis.machine import Machine
from migrate.analysis.trace import Entered
from migrate.analysis.values import (
    DATA,
    NONE,
    Arguments,
    Box,
    Class,
    Const,
    External,
    Function,
    Instance,
    Items,
    Kind,
    Method,
    Node,
    Session,
    Trait,
    Wrapped,
    candidates,
    leaves,
    nodes_in,
    text_of,
)
from migrate.symbolic.facts import (
    INERT,
    LATEST,
    OF_MODEL,
    SYMBOLIC,
    Act,
    Binding,
    Effect,
    Facts,
    Model,
    PhaseSetting,
    Read,
    Sink,
    Sort,
    candidates_in,
    during,
    exact_items,
    items_at,
)
from migrate.symbolic.op_layers import absorb

_MAKES_MODEL = re.compile(
    r"\.(Model|Sequential|load_model|model_from_\w+|clone_model)$|\.applications\.(\w+\.)?[A-Z]\w*$"
)
_MAKES_VARIABLE = re.compile(r"backend\.(zeros|ones|eye|\w+_variable)$|\.constant$")
_ONLY_COMPUTES = re.compile(
    r"\w*(Pool(ing)?|UpSampling|Cropping|ZeroPadding)\dD|Flatten|Reshape|Permute|Activation|ReLU"
    r"|Softmax|Add|Subtract|Multiply|Average|Maximum|Minimum|Concatenate|Dot"
)
"""Layers without weights or state: another of the same make does the same."""
_PREPARES_ARRAYS = re.compile(
    r"keras\.(datasets|preprocessing\.(image|sequence|text))\.|keras.*\.(preprocess_input"
    r"|decode_predictions|to_categorical|img_to_array|load_img|pad_sequences)$"
)
"""These give a tensor only if they get one."""
_EVALUATES = ("eval", "get_value", "batch_get_value")
_LOOKS_UP = re.compile(r"predict\w*|evaluate\w*|test_on_batch|get_weights|eval|numpy")


def _setters_of(cls: Class) -> Iterator[str]:
    for method in (node for owner in cls.lineage for node in owner.node.body):
        stored = (n.ctx for n in ast.walk(method) if isinstance(n, ast.Attribute))
        name = getattr(method, "name", "call")
        if name not in ("__init__", "build", "call") and ast.Store in map(type, stored):
            yield name


class KerasCalls:
    def __init__(self, facts: Facts, latest: Mapping[ast.AST, Read]) -> None:
        self.facts, self.latest = facts, latest
        self._functions: dict[Node, list[Items | None]] = {}
        self._used: set[Node] = set()
        """The layers and models that have been called, or put in a Sequential."""
        self._setters = {"set_input", "set_previous"}
        """The methods that alter a layer, with those of the program's own layers."""
        self._keras_sessions: dict[Value, str] = {}

    def call(
        self, m: Machine, callee: Value, arguments: Arguments, usual: Callable[[], Value]
    ) -> Value:
        if isinstance(callee, External) and tf_names.is_tensorflow(callee.name):
            return self._function(m, callee.name, arguments, usual)
        if isinstance(callee, Method):
            return self._method(m, callee, arguments, usual)
        if isinstance(callee, Node) and self._functions.keys() >= {*candidates(callee)}:
            for function in candidates(callee):
                self._functions[function].append(items_at(arguments.get(0) or DATA, m.heap.tick()))
            self.facts.effects.append(Effect(m.heap.time, Act.LOOKS_UP, m.place))
            return DATA
        base = callee.base if isinstance(callee, Instance) else callee
        if isinstance(base, Node):
            if isinstance(callee, Instance) and callee.cls:
                self._setters.update(_setters_of(callee.cls))
            return self._layer_call(m, base, arguments, usual)
        result = usual()
        for node in nodes_in([result]):
            if isinstance(callee, External) and Trait.UNSEEN in node.traits and node.at is m.at:
                is_op = self._given(m, arguments) & SYMBOLIC
                self.facts.sorts[node] = Sort.FOREIGN | (Sort.DERIVED if is_op else INERT)
        return result

    def _layer_call(
        self, m: Machine, layer: Value, arguments: Arguments, usual: Callable[[], Value]
    ) -> Value:
        start, place = m.heap.time, m.place
        self._used.update(candidates_in(layer))
        given = self._given(m, arguments)
        self.facts.effects.append(Effect(start, Act.CALLS_LAYER, place))
        makers = (self.facts.made_by.get(n, "") for n in candidates_in(layer))
        if isinstance(place.node, ast.Call) and any(".layers." not in maker for maker in makers):
            passed = [*place.node.args, *(k.value for k in place.node.keywords)][:1]
            items = (item for node in passed for item in getattr(node, "elts", [node]))
            self.facts.model_arguments += filter(None, map(self.latest.get, items))
        result = usual()
        if not nodes_in([result]):
            return result
        sort = Sort.LAYER if given and given in OF_MODEL else Sort.DERIVED
        node = self.facts.new(m, sort, result, layer, *arguments.all())
        self.facts.layer_calls[node] = start, m.heap.time
        self.facts.applied[node] = layer, nodes_in(arguments.all())
        if arguments.keywords.get("training", NONE) not in (NONE, Const(False)):
            self.facts.calls_in_training.add(node)
        return node

    def _method(
        self, m: Machine, method: Method, arguments: Arguments, usual: Callable[[], Value]
    ) -> Value:
        receiver, name = method.receiver, method.name
        if name in ("apply_gradients", "get_updates"):
            self.facts.updaters += nodes_in(arguments.all())
        is_session = isinstance(receiver, Session) or "feed_dict" in arguments.keywords
        if name == "run" and is_session:
            given = (arguments.get(1, "feed_dict"), arguments.get(0, "fetches"))
            self._sink(m, *given, self._keras_sessions.get(receiver, ""), is_session=True)
        if name == "gradient_override_map" and m.step:
            self.facts.overrides[m.step] = arguments.get(0, "op_type_map") or NONE
        if not isinstance(receiver, Node):
            return usual()
        if _LOOKS_UP.fullmatch(name):
            self.facts.effects.append(Effect(m.heap.time, Act.LOOKS_UP, m.place))
        if name in self._setters:
            holders = self.facts.holders(receiver)
            self.facts.alterations += [(holder, m.heap.time, m.place) for holder, _ in holders]
        if name == "eval":
            giver = self._keras_sessions.get(arguments.get(1, "session") or NONE, "")
            self._sink(m, arguments.get(0, "feed_dict"), receiver, giver, is_session=True)
        if name == "compile" and receiver in self.facts.models:
            self._compile(m, self.facts.models[receiver], arguments.get(1, "loss") or NONE)
        if name == "get_layer":
            layer = self.facts.new_part(m, [receiver])
            layer.label = text_of(arguments.get(0, "name"))
            return layer
        if name in ("get_output_at", "get_input_at"):
            node = self.facts.new(m, Sort.LAYER, receiver)
            node.label = "" if arguments.get(0, "node_index") in (Const(0), Const(1)) else LATEST
            return node
        if name in ("add_weight", "add_variable"):
            weight = self.facts.new(m, INERT, receiver, kind=Kind.VARIABLE)
            self.facts.weights[weight] = "non_trainable"  # as it may be
            return weight
        if name in ("add", "pop"):
            self._resize(m, receiver, arguments.all())
            self.facts.effects.append(Effect(m.heap.time, Act.BUILDS, m.place))
        if name in ("call", "apply", "__call__"):
            return self._layer_call(m, receiver, arguments, usual)
        result = usual()
        for node in nodes_in([result]):
            if node.at is m.at and node.kind is Kind.UNKNOWN and not node.is_item:
                is_tensor = self.facts.sort(receiver) & SYMBOLIC
                self.facts.sorts[node] = Sort.DERIVED if is_tensor else Sort.HIDDEN
                # Only an object that is out of sight may give a tensor here.
                if _LOOKS_UP.fullmatch(name) and not self._given(m, arguments) & SYMBOLIC:
                    self.facts.sorts[node] = Sort.FOREIGN
        return result

    def _given(self, m: Machine, arguments: Arguments) -> Sort:
        return self.facts.sort(m.sequence(list, arguments.all()))

    def _compile(self, m: Machine, model: Model, given: Value) -> None:
        """In a graph, each loss is called on the very tensor that is the model's output."""
        losses = exact_items(given, m.heap.tick()) or (given,) * len(model.outputs)
        for loss, output in zip(losses, model.outputs, strict=False):
            if isinstance(loss, Function) or (isinstance(loss, Wrapped) and loss.how == "partial"):
                start, labels = m.heap.time, self.facts.new(m, Sort.HIDDEN)
                calls.call(m, loss, Arguments([labels, output]), Entered.INDIRECTLY)
                for read in during(self.facts.reads, start, m.heap.time + 1):
                    if read.frame.caller is m.frame:
                        self.facts.losses[read.frame] = loss

    def _resize(self, m: Machine, model: Node, added: list[Value]) -> None:
        for holder, _ in self.facts.holders(model):
            is_in_use = holder in self._used and holder in candidates(model)
            noted = self.facts.alterations if is_in_use else self.facts.resizings
            noted.append((holder, m.heap.time, m.place))
        self.facts.links[model] += nodes_in(added)
        if self.facts.makers(candidates(model)).endswith("Sequential"):
            self._stack(m, model, added)

    def _stack(self, m: Machine, model: Node, added: list[Value]) -> None:
        """A Sequential calls its layers, and what the program's own code does there matters."""
        for layer in leaves(added):
            if isinstance(layer, Instance) or (isinstance(layer, Node) and layer.callbacks):
                given = Arguments([self.facts.new(m, Sort.LAYER)])
                result = calls.call(m, layer, given, Entered.INDIRECTLY)
                self.facts.links[model] += nodes_in([result])
            self._used.update(candidates_in(layer))

    def _sink(
        self, m: Machine, inputs: Value | None, outputs: Value | None, name: str, is_session: bool
    ) -> Sink | None:
        if not (isinstance(m.at, ast.Call) and m.step):
            return None
        given = inputs or NONE, outputs or NONE
        self.facts.sinks.append(Sink(m.at, m.step, m.run, m.heap.time, *given, name, is_session))
        return self.facts.sinks[-1]

    def _function(
        self, m: Machine, spelled: str, arguments: Arguments, usual: Callable[[], Value]
    ) -> Value:
        facts, name = self.facts, tf_names.canonical(spelled)
        last, is_backend = name.rpartition(".")[2], "keras" in name and "backend." in name
        if is_backend:
            facts.backend_calls[m.place] = name
        if is_backend and last in (*_EVALUATES, "function"):
            facts.effects.append(Effect(m.heap.time, Act.LOOKS_UP, m.place))
        if is_backend and last == "function":
            ends = arguments.get(0, "inputs"), arguments.get(1, "outputs")
            sink = self._sink(m, *ends, spelled, is_session=False)
            facts.updaters += nodes_in([arguments.get(2, "updates") or NONE])
            function = m.node(Kind.OBJECT)
            self._functions[function] = sink.fed if sink else []
            return function
        if is_backend and last in _EVALUATES:
            self._sink(m, None, arguments.get(0, "x", "tensors"), "", is_session=True)
        if last == "output_all_intermediates" and arguments.get(0, "state") == Const(True):
            facts.keeps_intermediates = True
        if is_backend and re.fullmatch(r"set_(epsilon|floatx|image_\w+)", last):
            facts.global_settings.append((m.run, m.heap.time, m.place))
        if last == "learning_phase":
            return self.facts.new(m, Sort.PHASE)
        if last in ("set_learning_phase", "learning_phase_scope"):
            phase = next((n for n in (0, 1) if arguments.get(0, "value") == Const(n)), None)
            is_certain = last.startswith("set") and bool(m.step and not m.step.within.parent)
            setting = PhaseSetting(m.heap.time, m.place, phase, is_certain)
            facts.phase_settings[m.run].append(setting)
        if last == "placeholder":
            facts.effects.append(Effect(m.heap.time, Act.BUILDS, m.place))
            node = self.facts.new(m, Sort.PLACEHOLDER)
            facts.made_by[node] = name
            return node
        if last == "Input" and "keras" in name:
            facts.effects.append(Effect(m.heap.time, Act.BUILDS, m.place))
            has_value = arguments.keywords.get("tensor", NONE) is not NONE
            bound = self._bind(m, arguments, "tensor")
            node = bound or facts.new(m, Sort.HIDDEN if has_value else Sort.INPUT)
            facts.made_by[node], facts.arguments[node] = name, arguments
            return node
        if ".layers." in name and last.islower():
            return self._layer_call(m, DATA, arguments, usual)
        if _PREPARES_ARRAYS.search(name) and not nodes_in(arguments.all()):
            calls.call_back(m, arguments.all(), [], Entered.INDIRECTLY)
            return DATA
        place, result = m.place, usual()
        if last == "get_session":
            self._keras_sessions[result] = spelled
        if not isinstance(result, Node) or result.at is not place.node:
            return result
        facts.made_by[result] = name
        facts.arguments[result] = arguments
        facts.links[result] += nodes_in(arguments.all())
        if _MAKES_MODEL.search(name):
            self._add_model(m, result, name, arguments)
        elif _MAKES_VARIABLE.search(name):
            facts.sorts[result] = INERT
        elif _PREPARES_ARRAYS.search(name) and self._given(m, arguments) is Sort.FOREIGN:
            facts.sorts[result] = Sort.FOREIGN
        elif result.kind is Kind.UNKNOWN:
            facts.sorts[result] = Sort.DERIVED
            result.kind = Kind.TENSOR if is_backend and last != "rnn" else result.kind
        is_layer = result.kind is Kind.OBJECT and ".layers." in name
        if result in facts.models or (is_layer and not _ONLY_COMPUTES.fullmatch(last)):
            facts.effects.append(Effect(m.heap.time, Act.BUILDS, place))
        return result

    def _bind(self, m: Machine, arguments: Arguments, keyword: str) -> Node | None:
        """Keras makes the given tensor itself the model's input."""
        tensors = nodes_in([arguments.keywords.get(keyword, NONE)])
        if not tensors or not isinstance(m.at, ast.Call) or not m.step:
            return None
        if self.facts.sort(tensors[0]) in Sort.PLACEHOLDER | Sort.INPUT:
            self.facts.sorts |= dict.fromkeys(candidates(tensors[0]), Sort.INPUT)
        else:
            argument = next((k.value for k in m.at.keywords if k.arg == keyword), m.at)
            self.facts.bindings[tensors[0]] = Binding(m.step, m.at, argument)
        return tensors[0]

    def _add_model(self, m: Machine, node: Node, name: str, arguments: Arguments) -> None:
        model = self.facts.models[node] = Model(node, name)
        node.kind, self.facts.sorts[node] = Kind.OBJECT, INERT
        if name.endswith(".Model"):
            model.inputs = arguments.get(0, "inputs", "input")
            outputs = arguments.get(1, "outputs", "output") or NONE
            is_list = any(n.kind is not Kind.TENSOR for n in nodes_in([outputs]))
            is_open = isinstance(outputs, Box) and not outputs.items.exact
            model.has_one_output = len(nodes_in([outputs])) == 1 and not (is_list or is_open)
            model.outputs = exact_items(outputs, m.heap.tick()) or (outputs,) * model.has_one_output
            absorb(self.facts, outputs)
        elif name.endswith("Sequential") or ".applications." in name:
            model.has_one_output = True
            model.inputs = self._bind(m, arguments, "input_tensor") or self.facts.new(m, Sort.INPUT)
            self.facts.links[nodes_in([model.inputs])[0]].append(node)
            if name.endswith("Sequential"):
                self._stack(m, node, arguments.all())
