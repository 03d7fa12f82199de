"""What `check` knows of a node beyond the analysis's own record. Only what is certain is noted."""

import ast
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import cast

from migrate.analysis.heap import Value
from migrate.analysis.machine import Machine
from migrate.analysis.trace import Place
from migrate.analysis.values import Arguments, Box, Const, Items, Kind, Node, Trait, candidates
from migrate.checks.nodes import is_in_call

_KEEP_THE_DTYPE = {
    *("add", "subtract", "multiply", "matmul", "pow", "square", "sqrt", "exp", "log", "sin", "cos"),
    *("tanh", "sigmoid", "relu", "softmax", "l2_loss", "reshape", "squeeze", "identity"),
    *("reduce_sum", "reduce_mean", "reduce_max", "reduce_min"),
}


class Break(Flag):
    """Why a tape cannot follow an op."""

    AFTER = auto()
    """It is made after the block."""
    BEFORE = auto()
    PAUSED = auto()
    PREDICTION = auto()
    """predict() or evaluate()."""
    NUMPY = auto()
    ASSIGNMENT = auto()
    DISCRETE = auto()


INTACT = Break(0)
BATCH = "the batch"
"""The label of what fit() gives to a train_step(): tensors, and never variables."""
A_FLOAT = Const(cast(int, 0.5))
"""Stands for every float literal, which the analysis itself only takes for some data."""
OTHER_FLOATS = ("float16", "bfloat16", "float64")


@dataclass(eq=False)
class Model:
    """A Keras model, layer or loss object."""

    has_one_output: bool | None = None
    starts_with_weights: bool | None = None
    """Its first op reads a trainable variable."""
    built: int | None = None
    """Since when it certainly has its variables."""
    compiled: list[Arguments] = field(default_factory=list)
    has_own_reduction: bool = False
    """A loss that may not be a mean, so that its value depends on the size of the batches."""


@dataclass(frozen=True)
class Prediction:
    """One execution of predict() or evaluate()."""

    place: Place
    method: str
    receiver: Value
    model: Model
    arguments: Arguments


@dataclass(eq=False)
class Facts:
    cuts: dict[Node, Break] = field(default_factory=dict)
    predictions: dict[Node, Prediction] = field(default_factory=dict)
    models: dict[Node, Model] = field(default_factory=dict)
    model_calls: dict[Node, Model] = field(default_factory=dict)
    datasets: set[Node] = field(default_factory=set)
    dtypes: dict[Node, str] = field(default_factory=dict)
    """A float's own name, or "int" for every whole kind."""
    made_anew: set[Node] = field(default_factory=set)
    """Results of unknown structure that hold only new tensors."""
    metrics: set[Node] = field(default_factory=set)
    array_uses: dict[Place, set[Node]] = field(default_factory=lambda: defaultdict(set))
    """Expressions to which something is done that only a NumPy array allows, with their values."""
    serialised: set[Node] = field(default_factory=set)
    """What goes into JSON or YAML, where a tensor cannot."""
    assignments: dict[Node, list[Node]] = field(default_factory=lambda: defaultdict(list))
    owners: dict[Node, Node] = field(default_factory=dict)
    """From what stands for the weights of an object, to the object."""
    untrainable: set[Node] = field(default_factory=set)
    """Variables of a layer that are made with trainable=False."""
    keras_variables: dict[Node, str] = field(default_factory=dict)
    """With the dotted name of the Keras class that made each."""
    keras_names: dict[Node, str] = field(default_factory=dict)
    ref_variables: set[Node] = field(default_factory=set)
    backward_reads: dict[Node, Node] = field(default_factory=dict)
    """From a gradient to its target: the backward ops may read anything behind that."""
    asked_for: dict[Node, tuple[ast.AST | None, Value]] = field(default_factory=dict)
    """From a gradient to its call and its source."""
    meant_none: set[tuple[ast.AST | None, Value]] = field(default_factory=set)
    """Those for which the program asserts that it gets None."""
    arrays: dict[Node, bool] = field(default_factory=dict)
    symbols: dict[Node, bool] = field(default_factory=dict)

    def is_array(self, node: Node) -> bool:
        """Whether it is a NumPy value or a Python number."""
        if node not in self.arrays:
            self.arrays[node] = is_derived(node) and all(map(self.is_array, node.inputs))
        return self.arrays[node]

    def is_symbolic(self, node: Node) -> bool:
        if node not in self.symbols:
            holds = any if node.is_op and not node.may_be else all
            inputs = node.inputs[:1] if node.is_item else node.inputs
            self.symbols[node] = is_derived(node) and holds(map(self.is_symbolic, inputs))
        return self.symbols[node]

    def dtype_of(self, node: Node) -> str | None:
        is_slice = is_derived(node) and len(node.inputs) == 1 and not isinstance(node.at, ast.BinOp)
        return self.dtype_of(node.inputs[0]) if is_slice else self.dtypes.get(node)

    def float_dtype_of(self, node: Node) -> str | None:
        """TensorFlow promotes nothing, so an op has the dtype of any tensor that it computes on."""
        seen, pending = {node}, [node]
        while pending:
            current = pending.pop()
            if (dtype := self.dtypes.get(current, "int")) != "int":
                return dtype
            if is_in_call(current):
                continue  # Keras casts what a layer is given, and its weights, to its own dtype
            is_operator = is_derived(current) and current.is_op and not current.is_item
            inputs = current.inputs if is_operator else ()
            if current.label in _KEEP_THE_DTYPE or (is_derived(current) and current.is_item):
                inputs = current.inputs[:1] if current.kind is Kind.TENSOR else ()
            pending += (n for n in inputs if n not in seen and not self.is_array(n))
            seen.update(inputs)
        return None

    def is_integer(self, node: Node) -> bool:
        return all(self.dtypes.get(member) == "int" for member in candidates(node))

    def may_be_variable(self, node: Node, trainable_only: bool = False) -> bool:
        seen, pending = {node}, [node]
        while pending:
            current = pending.pop()
            if current in self.untrainable or current.trainable is False:
                if not trainable_only:
                    return True
            elif (current.kind is Kind.VARIABLE and not current.may_be) or self._is_mystery(
                current
            ):
                return True
            elif current.label != "convert_to_tensor":  # which reads a variable
                is_argument = current.label == "function" and current.kind is not Kind.VARIABLE
                same = current.inputs if is_argument else current.may_be
                pending += [other for other in same if other not in seen]
                seen.update(same)
        return False

    def _is_mystery(self, node: Node) -> bool:
        if node.foreign_since is not None:
            return node.label.partition("[")[0] != BATCH
        if _is_handed_over(node):
            return True
        if node.kind is Kind.TENSOR or node in self.datasets or node in self.made_anew:
            return False
        unseen = Trait.UNSEEN | Trait.INNER | Trait.BY_NAME | Trait.WEIGHTS
        return node.kind is Kind.OBJECT or bool(node.traits & unseen)

    def keras_class_of(self, node: Node) -> str | None:
        """The Keras class that made the variable, if it certainly is one of Keras's."""
        if node in self.keras_variables or node.is_op or not node.may_be:
            return self.keras_variables.get(node)
        found = [self.keras_class_of(member) for member in node.may_be]
        return found[0] if all(found) else None


def is_derived(node: Node) -> bool:
    """Whether an operator, an index or a choice gives it, so that it is of its inputs' sort."""
    is_plain = not node.label and node.kind is not Kind.OBJECT and Trait.INNER not in node.traits
    return is_plain and bool(node.inputs) and not _is_handed_over(node)


def _is_handed_over(node: Node) -> bool:
    """What outside code gives to a callback. It may have computed that from its own arguments."""
    is_bare = node.is_op and node.kind is Kind.UNKNOWN and not (node.label or node.is_item)
    return is_bare and bool(node.may_be) and isinstance(node.at, ast.Call)


def is_out_of_sight(node: Node) -> bool:
    """Whether outside code supplies the object, so that its class is not known."""
    return any(n.foreign_since is not None or Trait.UNSEEN in n.traits for n in candidates(node))


def items_at(box: Box, time: int) -> Items:
    """Once its run is over, a container is back at its first contents. So a rule names a time."""
    items = box.slot.at(time)
    return items if isinstance(items, Items) else Items((), exact=False)


def place_of(node: Node) -> Place:
    assert node.at is not None
    return Place(node.source, node.at)


def direct_method_call(m: Machine, name: str) -> ast.Call | None:
    """The call being run, if it spells out the method and each of its arguments."""
    call = m.at
    if not (isinstance(call, ast.Call) and getattr(call.func, "attr", None) == name):
        return None
    is_spread = any(isinstance(argument, ast.Starred) for argument in call.args)
    return None if is_spread or not all(keyword.arg for keyword in call.keywords) else call


def is_numpy_call(node: ast.AST | None) -> bool:
    is_call = isinstance(node, ast.Call) and not node.args
    return is_call and getattr(getattr(node, "func", None), "attr", "") == "numpy"


def receiver_of(call: ast.Call) -> ast.expr:
    assert isinstance(call.func, ast.Attribute)
    return call.func.value


def argument_of(call: ast.Call, position: int, *names: str) -> ast.expr | None:
    if position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg in names), None)


def is_eager(m: Machine) -> bool:
    """Whether nothing suggests that the program builds a TF1 graph."""
    return not (
        any(name.startswith("disable") for name, _ in m.run.settings)
        or any(source.uses_graph_api for source in m.run.sources)
        or (m.run.has_unknown_inputs and m.project.uses_graph_api)
    )
