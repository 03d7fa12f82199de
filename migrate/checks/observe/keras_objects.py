"""Keras models, layers and losses: their calls, their weights and their symbolic tensors."""

import ast
import re
from collections.abc import Callable
from dataclasses import replace

from migrate.analysis import calls, variables
from migrate.analysis.heap import Value
from migrate.analysis.machine import Machine, samples
from migrate.analysis.values import (
    NONE,
    Arguments,
    Box,
    Class,
    External,
    Instance,
    Kind,
    Node,
    Trait,
    ancestors,
    candidates,
    nodes_in,
)
from migrate.checks.observe import arrays, tensors
from migrate.checks.observe.facts import (
    Break,
    Facts,
    Model,
    Prediction,
    is_numpy_call,
    is_out_of_sight,
)

_MAKER = re.compile(
    r"keras(\.\w+)*\.((layers|losses|applications(\.\w+)?)\.[A-Z]\w+|Sequential|Model"
    r"|load_model|clone_model|model_from_json)$"
)
_MAY_GIVE_SEVERAL = re.compile(r"\w*model\w*|Lambda|.*(RNN|LSTM|GRU|Bidirectional|Attention).*")
_MAY_GIVE_ITS_INPUT = re.compile(
    r".*Dropout.*|Gaussian.*|Activation|Identity|Lambda|Flatten|Random.*"
)
_STARTS_WITH_WEIGHTS = re.compile(r"Dense|Conv\dD")
_HAS_NO_WEIGHTS = re.compile(r"Flatten|Rescaling|Reshape|Permute|ReLU|Softmax|\w*Pool\w*")
_PREDICTS = ("predict", "predict_on_batch", "evaluate", "test_on_batch")
_IS_A_LOSS = re.compile(r"(loss(_\w+)?|criterion)$", re.IGNORECASE)
_BUILDS = ("build", "set_weights", "load_weights", "fit", *_PREDICTS)
_SYMBOLIC = ("input", "inputs", "output", "outputs")
_STATISTICS = ("moving_mean", "moving_variance")
_WEIGHTS = {
    *("trainable_variables", "trainable_weights", "variables", "weights", "kernel", "bias"),
    *("non_trainable_variables", "non_trainable_weights", "embeddings", "gamma", "beta"),
    *_STATISTICS,
}


def is_maker(name: str) -> bool:
    return _MAKER.search(name) is not None


def note_made(m: Machine, facts: Facts, name: str, made: Node, arguments: Arguments) -> None:
    last = name.rpartition(".")[2]
    model = facts.models[made] = Model(None if _MAY_GIVE_SEVERAL.fullmatch(last) else True)
    facts.keras_names[made], model.has_own_reduction = name, "reduction" in arguments.keywords
    if _STARTS_WITH_WEIGHTS.fullmatch(last) or _HAS_NO_WEIGHTS.fullmatch(last) or "losses" in name:
        model.starts_with_weights = _STARTS_WITH_WEIGHTS.fullmatch(last) is not None
    given = nodes_in(arguments.all())
    if last == "Model":
        outputs = arguments.get(1, "outputs")
        is_one = isinstance(outputs, Node) and outputs.kind is Kind.TENSOR
        model.has_one_output = False if isinstance(outputs, Box) else is_one or None
        inputs = set(nodes_in([arguments.get(0, "inputs") or NONE]))
        firsts = (n for n in ancestors(given) if not inputs.isdisjoint(n.inputs) and n.is_op)
        starts = {facts.model_calls.get(n, Model()).starts_with_weights for n in firsts}
        model.starts_with_weights = False if False in starts else starts == {True} or None
    elif last == "Sequential":
        layers = [facts.models[node] for node in given if node in facts.models]
        model.starts_with_weights = layers[0].starts_with_weights if layers else None
    has_shape = any(map(facts.is_symbolic, given)) or "input_shape" in m.run.keywords_seen
    if last == "load_model" or ".applications." in name or (has_shape and ".layers." not in name):
        model.built = made.time


def base_of(own: Class | None) -> str | None:
    """The Keras class that the project's own derives from."""
    bases = (base for cls in own.lineage for base in cls.outside_bases) if own else ()
    return next((b.name for b in bases if isinstance(b, External) and is_maker(b.name)), None)


def note_instance(facts: Facts, instance: Instance) -> None:
    """The part of a subclass that Keras implements is a model like any other."""
    if instance.base and instance.base not in facts.models and (name := base_of(instance.cls)):
        facts.models[instance.base] = Model()
        facts.keras_names[instance.base] = name


def note_built(m: Machine, layer: Value) -> None:
    """Keras 3 does not build a layer again whose build() the program has called."""
    if isinstance(layer, Instance) and (base_of(layer.cls) or "").startswith("keras."):
        m.store(layer.scope.slot("<built>"), NONE)


def convert_inputs(m: Machine, facts: Facts, arguments: Arguments) -> None:
    """Keras turns arrays into tensors before a subclass's call() sees them."""

    def converted(value: Value) -> Value:
        if isinstance(value, Node) and facts.is_array(value):
            return m.node(Kind.TENSOR, [value], label="convert_to_tensor")
        if isinstance(value, Box) and any(map(facts.is_array, nodes_in([value]))):
            return m.box(
                value.kind, replace(value.items, values=tuple(map(converted, value.items.values)))
            )
        return value

    arguments.positional[:] = map(converted, arguments.positional)
    arguments.keywords |= {name: converted(value) for name, value in arguments.keywords.items()}


def model_of(facts: Facts, node: Node) -> Model | None:
    found = [facts.models.get(member) for member in candidates(node)]
    return (found[0] if len(found) == 1 else Model()) if all(found) else None


def _root(node: Node) -> Node:
    """The object that `model.layers[0]` or `model.get_layer(...)` is taken from."""
    while node.inputs and (node.is_item or Trait.INNER in node.traits or node.label == "get_layer"):
        node = node.inputs[0]
    return node


def note_result(facts: Facts, callee: Node, name: str, arguments: Arguments, result: Node) -> None:
    """Of a call or a method, by whose name or keywords it is plain that it computes something."""
    is_loss = _IS_A_LOSS.search(name) and len(arguments.all()) > 1
    if callee in facts.metrics and name in ("result", callee.label):
        facts.cuts[result] = Break.ASSIGNMENT
    elif not (is_loss or ("training" in arguments.keywords and is_out_of_sight(callee))):
        return
    result.may_be = ()
    facts.made_anew.add(result)


def note_call(facts: Facts, callee: Node, arguments: Arguments, result: Node) -> None:
    note_result(facts, callee, callee.label, arguments, result)
    model = model_of(facts, callee)
    if model is None:
        return
    facts.made_anew.add(result)
    model.built = model.built or result.time
    facts.model_calls[result] = model
    facts.symbols[result] = any(map(facts.is_symbolic, nodes_in(arguments.all())))
    if not _MAY_GIVE_ITS_INPUT.fullmatch(callee.label):
        result.may_be = ()
    if model.has_one_output:
        result.kind = Kind.TENSOR


def call_method(
    m: Machine,
    facts: Facts,
    node: Node,
    receiver: Value,
    name: str,
    arguments: Arguments,
    usual: Callable[[], Value],
) -> Value:
    """`receiver` is the node, or the instance of the project's subclass that it is part of."""
    model = model_of(facts, node)
    call = m.at if isinstance(m.at, ast.Call) and getattr(m.at.func, "attr", "") == name else None
    if call and name in _PREDICTS and (model or _looks_like_keras(m, node, name, arguments)):
        result: Value = _predict(m, facts, node, receiver, call, arguments)
    elif model and name == "get_weights":
        result = arrays.make(m, facts, name, [])
    else:
        result = usual()
        if isinstance(result, Node):
            note_result(facts, node, name, arguments, result)
    if model and name == "set_weights":
        tensors.note_assignment(m, facts, node, arguments.all())
    if model and name in _BUILDS:
        model.built = model.built or m.heap.time
    if model and name == "compile":
        model.compiled.append(arguments)
    if isinstance(result, Node):
        if name == "get_layer":
            result.label = name
        elif name == "add_weight" and node in facts.keras_names:
            facts.keras_variables[result] = facts.keras_names[node]
        elif name.startswith("assign"):
            result.inputs += (tensors.note_assignment(m, facts, node, arguments.all()),)
    return result


def _looks_like_keras(m: Machine, node: Node, name: str, arguments: Arguments) -> bool:
    """Other classes have a predict() as well, which may give tensors."""
    if "verbose" in arguments.keywords:
        return True
    has_the_form = len(arguments.positional) == (1 if name.startswith("predict") else 2)
    if not (has_the_form and is_out_of_sight(node) and {"batch_size"} >= arguments.keywords.keys()):
        return False
    is_supplied = all(member.foreign_since is not None for member in candidates(node))
    return is_supplied and _is_only_keras(m, name, rf"def {name}\b")


def _is_only_keras(m: Machine, name: str, own: str) -> bool:
    """Whether the project uses Keras, and never gives an object of its own this attribute."""
    sources = m.project.containing(name)
    return m.project.mentions_keras and not any(re.search(own.encode(), s.raw) for s in sources)


def _predict(
    m: Machine, facts: Facts, node: Node, receiver: Value, call: ast.Call, arguments: Arguments
) -> Node:
    assert isinstance(call.func, ast.Attribute)
    name, batch = call.func.attr, arguments.get(0, "x")
    if (
        isinstance(batch, Node)
        and call.args
        and batch.at is call.args[0]
        and is_numpy_call(batch.at)
    ):
        # The fix drops a .numpy() that is only there for this call.
        arguments = Arguments([*batch.inputs, *arguments.positional[1:]], arguments.keywords)
    parts = [part for part in calls.reachable_nodes([receiver]) if part.kind is not Kind.TENSOR]
    weights = [variable for part in (node, *parts) for variable in variables.implied(m, part)]
    result = arrays.make(m, facts, name, [node, *parts, *weights, *arguments.all()])
    facts.cuts[result] = Break.PREDICTION
    model = model_of(facts, node) or Model()
    facts.predictions[result] = Prediction(m.place, name, receiver, model, arguments)
    return result


def attribute(m: Machine, facts: Facts, holder: Value, name: str, usual: Value) -> Value:
    node = holder.base if isinstance(holder, Instance) else holder
    if not isinstance(node, Node):
        return usual
    if name == "value" and facts.keras_class_of(node):
        inner = m.one_of([node])
        facts.keras_variables[inner] = ""  # the tf.Variable inside
        return inner
    root = _root(node)
    if name in _SYMBOLIC and isinstance(usual, Node):
        is_model = root in facts.models or node.label == "get_layer"
        is_supplied = "model" in node.label.lower() and node.foreign_since is not None
        facts.symbols[usual] = is_model or (
            is_supplied and _is_only_keras(m, name, rf"\.{name} *=")
        )
        if not name.endswith("s") and facts.models.get(node, Model()).has_one_output:
            usual.kind = Kind.TENSOR
    stored = holder.scope if isinstance(holder, Instance) else node.state
    is_own = stored is not None and name in stored.slots and node.foreign_since is None
    is_keras = root in facts.models or name.startswith("trainable_")
    if name not in _WEIGHTS or is_own or not is_keras:
        return usual
    # One stand-in for all that the attribute gives, built or not, which knows whose it is.
    weights = m.one_of([*filter(variables.is_variable, nodes_in([usual])), root])
    weights.kind, weights.label, weights.stands_for = Kind.VARIABLE, name, [weights]
    facts.owners[weights] = root
    if root in facts.keras_names:
        facts.keras_variables[weights] = facts.keras_names[root]
        # A layer that is frozen later on keeps variables that a tape follows.
        may_be_frozen = "frozen layer" in m.run.keywords_seen or root.label == "load_model"
        if name in _STATISTICS or (name.startswith("non_trainable_") and not may_be_frozen):
            facts.untrainable.add(weights)
    return m.box(list, samples([weights])) if name.endswith(("variables", "weights")) else weights
