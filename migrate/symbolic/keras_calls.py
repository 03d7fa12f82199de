"""What Keras's calls mean: which make models, inputs and layer outputs, and which evaluate."""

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
    Class,
    Const,
    External,
    Instance,
    Items,
    Kind,
    Method,
    Node,
    Session,
    Trait,
    candidates,
    leaves,
    nodes_in,
    text_of,
)
from migrate.symbolic.contents import LOADED
from migrate.symbolic.facts import (
    INERT,
    LATEST,
    SYMBOLIC,
    Act,
    Effect,
    Facts,
    PhaseSetting,
    Read,
    Sink,
    Sort,
    items_at,
)
from migrate.symbolic.keras_models import KerasModels, control_flow_in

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
        self.facts, self.models = facts, KerasModels(facts, latest)
        self._functions: dict[Node, list[Items | None]] = {}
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
            self.facts.note(m, Act.LOOKS_UP)
            return DATA
        base = callee.base if isinstance(callee, Instance) else callee
        if isinstance(base, Node):
            if isinstance(callee, Instance) and callee.cls:
                self._setters.update(_setters_of(callee.cls))
            return self.models.call_layer(m, base, arguments, usual)
        result = usual()
        for node in nodes_in([result]):
            if isinstance(callee, External) and Trait.UNSEEN in node.traits and node.at is m.at:
                is_op = self.facts.given(m, arguments) & SYMBOLIC
                self.facts.sorts[node] = Sort.FOREIGN | (Sort.DERIVED if is_op else INERT)
        return result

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
            self.facts.note(m, Act.LOOKS_UP)
        if name in self._setters:
            holders = self.facts.holders(receiver)
            self.facts.alterations += [(holder, m.heap.time, m.place) for holder, _ in holders]
        if name == "eval":
            giver = self._keras_sessions.get(arguments.get(1, "session") or NONE, "")
            self._sink(m, arguments.get(0, "feed_dict"), receiver, giver, is_session=True)
        if name == "compile" and receiver in self.facts.models:
            self.models.compile(m, self.facts.models[receiver], arguments.get(1, "loss") or NONE)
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
            self.models.resize(m, receiver, arguments.all())
            self.facts.note(m, Act.BUILDS)
        if name in ("call", "apply", "__call__"):
            return self.models.call_layer(m, receiver, arguments, usual)
        result = usual()
        for node in nodes_in([result]):
            if node.at is m.at and node.kind is Kind.UNKNOWN and not node.is_item:
                is_tensor = self.facts.sort(receiver) & SYMBOLIC
                self.facts.sorts[node] = Sort.DERIVED if is_tensor else Sort.HIDDEN
                # Only an object that is out of sight may give a tensor here.
                if _LOOKS_UP.fullmatch(name) and not self.facts.given(m, arguments) & SYMBOLIC:
                    self.facts.sorts[node] = Sort.FOREIGN
        return result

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
            facts.note(m, Act.LOOKS_UP)
        if is_backend and last == "function":
            ends = arguments.get(0, "inputs"), arguments.get(1, "outputs")
            sink = self._sink(m, *ends, spelled, is_session=False)
            facts.updaters += nodes_in([arguments.get(2, "updates") or NONE])
            function = m.node(Kind.OBJECT)
            self._functions[function] = sink.fed if sink else []
            return function
        if is_backend and last in _EVALUATES:
            self._sink(m, None, arguments.get(0, "x", "tensors"), "", is_session=True)
        self._note_setting(m, last, arguments, is_backend)
        if last == "learning_phase":
            return facts.new(m, Sort.PHASE)
        if last == "placeholder":
            facts.note(m, Act.BUILDS)
            node = self.facts.new(m, Sort.PLACEHOLDER)
            facts.made_by[node] = name
            return node
        if last == "Input" and "keras" in name:
            facts.note(m, Act.BUILDS)
            has_value = arguments.keywords.get("tensor", NONE) is not NONE
            bound = self.models.bind(m, arguments, "tensor")
            node = bound or facts.new(m, Sort.HIDDEN if has_value else Sort.INPUT)
            facts.made_by[node], facts.arguments[node] = name, arguments
            return node
        if ".layers." in name and last.islower() and not re.search(LOADED, name):
            return self.models.call_layer(m, DATA, arguments, usual)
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
        result.traits |= control_flow_in(name)
        own_layers = (leaf for leaf in leaves(arguments.all()) if isinstance(leaf, Instance))
        facts.links[result] += [layer.base for layer in own_layers if layer.base]
        if _MAKES_MODEL.search(name):
            self.models.add(m, result, name, arguments)
        elif _MAKES_VARIABLE.search(name):
            facts.sorts[result] = INERT
        elif _PREPARES_ARRAYS.search(name) and self.facts.given(m, arguments) is Sort.FOREIGN:
            facts.sorts[result] = Sort.FOREIGN
        elif result.kind is Kind.UNKNOWN:
            facts.sorts[result] = Sort.DERIVED
            result.kind = Kind.TENSOR if is_backend and last != "rnn" else result.kind
        is_layer = result.kind is Kind.OBJECT and ".layers." in name
        if result in facts.models or (is_layer and not _ONLY_COMPUTES.fullmatch(last)):
            facts.effects.append(Effect(m.heap.time, Act.BUILDS, place))
        return result

    def _note_setting(self, m: Machine, last: str, arguments: Arguments, is_backend: bool) -> None:
        facts = self.facts
        if last == "output_all_intermediates" and arguments.get(0, "state") == Const(True):
            facts.keeps_intermediates = True
        if is_backend and re.fullmatch(r"set_(epsilon|floatx|image_\w+)", last):
            facts.global_settings.append((m.run, m.heap.time, m.place))
        if last in ("set_learning_phase", "learning_phase_scope"):
            phase = next((n for n in (0, 1) if arguments.get(0, "value") == Const(n)), None)
            step = m.step if last.startswith("set") else None
            facts.phase_settings[m.run].append(PhaseSetting(m.heap.time, m.place, phase, step))
        if last == "clear_session":
            facts.clearings[m.run].append(m.heap.time)
