"""How layers and models are put together, called and compiled."""

import ast
import re
from collections.abc import Callable, Mapping

from migrate.analysis import calls, tf_names
from migrate.analysis.heap import Value
from migrate.analysis.machine import Machine
from migrate.analysis.trace import Entered
from migrate.analysis.values import (
    CONTROL_FLOW,
    NO_TRAITS,
    NONE,
    Arguments,
    Box,
    Const,
    External,
    Function,
    Instance,
    Kind,
    Node,
    Trait,
    Wrapped,
    candidates,
    leaves,
    nodes_in,
)
from migrate.symbolic.contents import LOADED
from migrate.symbolic.facts import (
    INERT,
    OF_MODEL,
    Act,
    Binding,
    Effect,
    Facts,
    Model,
    Read,
    Sort,
    candidates_in,
    during,
    exact_items,
)


def control_flow_in(name: str) -> Trait:
    if re.search(LOADED, name):
        return Trait.QUIET_LOOP
    return tf_names.traits_of(name) & CONTROL_FLOW if ".layers." in name else NO_TRAITS


class KerasModels:
    def __init__(self, facts: Facts, latest: Mapping[ast.AST, Read]) -> None:
        self.facts, self.latest = facts, latest
        self._used: set[Node] = set()
        """The layers and models that have been called, or put in a Sequential."""

    def inherit(self, layer: Instance) -> None:
        """Note which of Keras's layers the object is a subclass of."""
        bases = (
            (base for cls in layer.cls.lineage for base in cls.outside_bases) if layer.cls else ()
        )
        for name in (tf_names.canonical(base.name) for base in bases if type(base) is External):
            if layer.base and ".layers." in name:
                self.facts.inherited[layer.base] = name

    def call_layer(
        self, m: Machine, layer: Value, arguments: Arguments, usual: Callable[[], Value]
    ) -> Value:
        start, place = m.heap.time, m.place
        self._used.update(candidates_in(layer))
        given = self.facts.given(m, arguments)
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

    def bind(self, m: Machine, arguments: Arguments, keyword: str) -> Node | None:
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

    def add(self, m: Machine, node: Node, name: str, arguments: Arguments) -> None:
        model = self.facts.models[node] = Model(node, name)
        node.kind, self.facts.sorts[node] = Kind.OBJECT, INERT
        if name.endswith(".Model"):
            model.inputs = arguments.get(0, "inputs", "input")
            outputs = arguments.get(1, "outputs", "output") or NONE
            is_list = any(n.kind is not Kind.TENSOR for n in nodes_in([outputs]))
            is_open = isinstance(outputs, Box) and not outputs.items.exact
            model.has_one_output = len(nodes_in([outputs])) == 1 and not (is_list or is_open)
            model.outputs = exact_items(outputs, m.heap.tick()) or (outputs,) * model.has_one_output
            _absorb(self.facts, outputs)
        elif name.endswith("Sequential") or ".applications." in name:
            model.has_one_output = True
            model.inputs = self.bind(m, arguments, "input_tensor") or self.facts.new(m, Sort.INPUT)
            self.facts.links[nodes_in([model.inputs])[0]].append(node)
            if name.endswith("Sequential"):
                self._stack(m, node, arguments.all())

    def compile(self, m: Machine, model: Model, given: Value) -> None:
        """In a graph, each loss is called on the very tensor that is the model's output."""
        losses = exact_items(given, m.heap.tick()) or (given,) * len(model.outputs)
        for loss, output in zip(losses, model.outputs, strict=False):
            if isinstance(loss, Function) or (isinstance(loss, Wrapped) and loss.how == "partial"):
                reads = self.facts.reads if isinstance(loss, Wrapped) else ()
                made = next((read for read in reads if read.value is loss), None)
                start, labels = m.heap.time, self.facts.new(m, Sort.HIDDEN)
                calls.call(m, loss, Arguments([labels, output]), Entered.INDIRECTLY)
                for read in during(self.facts.reads, start, m.heap.time + 1):
                    if read.frame.caller is m.frame:
                        self.facts.losses[read.frame] = made

    def resize(self, m: Machine, model: Node, added: list[Value]) -> None:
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


def _absorb(facts: Facts, outputs: Value) -> None:
    """tf.keras makes a layer of each op between a model's inputs and its outputs."""
    inside = facts.behind(nodes_in([outputs]), Sort.DERIVED | Sort.LAYER, facts.bindings)
    for node in sorted(inside, key=lambda node: node.time):
        is_op = node.is_op and node.kind is Kind.TENSOR and node not in facts.bindings
        follows = is_op and any(facts.sort(other) & OF_MODEL for other in node.inputs)
        follows = follows and not facts.is_in_layer(node.time)
        if node in facts.layer_calls or (follows and facts.sort(node) is Sort.DERIVED):
            facts.sorts[node] = Sort.LAYER
            operands = facts.applied[node][1] if node in facts.applied else node.inputs
            if any(_may_vary(facts, n) for n in operands) and not facts.is_in_layer(node.time):
                facts.folded.append(node)


def _may_vary(facts: Facts, operand: Node) -> bool:
    """Whether an operand that does not come from the model's inputs is no true constant."""
    if facts.sort(operand) & OF_MODEL or operand in facts.bindings:
        return False
    return any(
        node.kind is Kind.VARIABLE or re.search("random|placeholder", facts.makers([node]))
        for node in facts.behind([operand], Sort.DERIVED)
    )
