"""What Keras's layers and models do beyond other objects out of sight, when called on tensors.

A lens has a model of Keras of its own, so nothing is noted under one.
"""

import re

from migrate.analysis import variables
from migrate.analysis.heap import Value
from migrate.analysis.machine import Machine
from migrate.analysis.values import Kind, Node, ancestors, candidates, nodes_in

_MODEL = re.compile(r"\.(Model|Sequential|\w+_model|model_from_\w+)$|\.applications\.")
_WEIGHTS = re.compile(r"\w*kernel|bias|embeddings|gamma|beta|\w*weights|\w*variables|losses")


def note_made(m: Machine, node: Node, name: str) -> None:
    if "keras" not in name or m.lens:
        return
    if name.endswith(("get_custom_objects", "custom_object_scope", "CustomObjectScope")):
        m.run.custom_objects.append(node)
    elif node.kind is Kind.OBJECT:
        m.trace.keras_objects[node] = name


def _is_model(m: Machine, node: Node) -> bool:
    return _MODEL.search(m.trace.keras_objects.get(node, "")) is not None


def weights_behind(m: Machine, node: Node, name: str) -> list[Node]:
    """The variables that an attribute or a method may reach. They exist before the first call."""
    is_built = _is_model(m, node) or (node in m.trace.keras_objects and _WEIGHTS.fullmatch(name))
    return variables.implied(m, node) if is_built else []


def models_behind(m: Machine, part: Node) -> list[Node]:
    """The models that a layer may have been taken out of."""
    return [n for n in ancestors([part]) if _is_model(m, n)] if m.trace.keras_objects else []


def hidden_parts(m: Machine, callee: Node) -> list[Node]:
    """The objects whose traits and functions a call may involve, besides the callee's own.

    Those are the layers added to a model, the model that a layer was taken out of, and the tables
    in which Keras looks up names.
    """
    made = m.trace.keras_objects
    is_keras = any(node in made for node in candidates(callee))
    holders = [callee] if is_keras else models_behind(m, callee)
    parts = [part for holder in holders for part in variables.parts_of(holder)]
    return [*parts, *m.run.custom_objects] if holders else []


def cache_keys(m: Machine, model: Node, given: list[Value]) -> list[tuple[Node, Node]]:
    """Keras 2.2 answers a model's second call on a tensor with the first call's result."""
    made = m.trace.keras_objects
    if not any(made.get(node, "").startswith("keras.") for node in candidates(model)):
        return []
    tensors = [member for node in nodes_in(given[:1]) for member in candidates(node)]
    models = (part for part in variables.parts_of(model) if _is_model(m, part))
    return [(part, tensor) for part in models for tensor in tensors]
