"""Describes a call's place in a graph in terms that do not depend on names or on backward ops.

Where both versions have one description, tf.gradients on the new tensors is the original call.
"""

from __future__ import annotations

import hashlib
from typing import Any

from .graphs import VARIABLES, GraphCall, GraphIndex, node_of, override_of
from .tensors import all_parts

# Seeds are replayed or shared, and a constant's value is listed apart.
_IGNORED = ("seed", "seed2", "value")
_PLAIN_READS = ("Identity", "ReadVariableOp")


class _Opaque(Exception):
    """The graph alone does not say what the gradient is."""


class Structures:
    def __init__(self, index: GraphIndex, calls: list[GraphCall], labels: dict[str, str]) -> None:
        self._index, self._labels = index, labels
        self._results = {
            tensor.name: (call, number)
            for call in calls
            for number, tensor in enumerate(all_parts(call.results))
        }
        self._descriptions: dict[str, tuple[str, list[str]]] = {}
        self._constants: dict[str, str] = {}

    def of(self, call: GraphCall) -> dict[str, Any] | None:
        """A digest of the ops behind the call and behind its uses, and one for each constant."""
        names = [*(tensor.name for tensor in all_parts(call.results)), *call.consequences]
        # Numbering in order of first sight tells one shared op from two that look alike.
        queue = list(dict.fromkeys(map(self._locate, names)))
        numbers = {name: number for number, name in enumerate(queue)}
        lines = []
        try:
            for name in queue:
                text, inputs = self._describe(name)
                for other in inputs:
                    if other not in numbers:
                        numbers[other] = len(queue)
                        queue.append(other)
                lines.append((text, [numbers[other] for other in inputs]))
        except _Opaque:
            return None
        constants = [self._constants[name] for name in queue if name in self._constants]
        return {"ops": digest(repr(lines).encode()), "constants": constants}

    def _locate(self, name: str) -> str:
        """Reference and resource variables are read through different ops."""
        node = node_of(name)
        if name not in self._results and self._index.nodes[node].op in _PLAIN_READS:
            read = node_of(self._index.inputs[node][0])
            node = read if self._index.nodes[read].op in VARIABLES else node
        is_op = name.startswith("^") or self._index.nodes[node].op in VARIABLES
        return node if is_op else name

    def _describe(self, name: str) -> tuple[str, list[str]]:
        """Of a tensor, `op:0`, or of an op."""
        if name not in self._descriptions:
            node, _, output = name.partition(":")
            if name in self._results:
                found = self._describe_result(*self._results[name])
            else:
                found = (f"output {output}", [node]) if output else self._describe_op(node)
            self._descriptions[name] = found
        return self._descriptions[name]

    def _describe_result(self, call: GraphCall, number: int) -> tuple[str, list[str]]:
        given = [*call.targets, *(call.weights or [])]
        # Arguments that are not tensors, such as arrays of weights, do not show in the graph.
        is_hidden = len(call.arguments) != len(given)
        if is_hidden or call.call.jacobian or call.call.stops or call.request.nested:
            raise _Opaque
        # One read of a resource variable is a narrower source than the variable.
        sources = [_source_name(source) for source in call.sources]
        whole = [self._index.nodes[node_of(name)].op in VARIABLES for name in sources]
        text = repr((number, call.call.connected, len(call.targets), whole))
        return text, list(map(self._locate, [*(t.name for t in call.arguments), *sources]))

    def _describe_op(self, name: str) -> tuple[str, list[str]]:
        node = self._index.nodes[name]
        if node.op in VARIABLES:
            return self._labels[name], []
        mapped = override_of(node)
        runs_python = "PyFunc" in node.op and not self._index.is_data_source(name)
        if (
            runs_python
            or self._index.called_functions(node)
            or mapped.startswith(b"CustomGradient")
        ):
            raise _Opaque
        if node.op == "Const":
            self._constants[name] = digest(node.attr["value"].SerializeToString())
        keys = sorted(key for key in node.attr if key[0] != "_" and key not in _IGNORED)
        settings = [(key, node.attr[key].SerializeToString()) for key in keys]
        kind = node.op.replace("ResourceApply", "Apply")
        inputs = [self._locate(tensor) for tensor in self._index.inputs[name] if tensor[0] != "^"]
        return repr((kind, self._labels.get(name), mapped, settings)), inputs


def _source_name(source: Any) -> str:
    return str(getattr(source, "handle", source).name)


def digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()
