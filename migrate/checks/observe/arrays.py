"""NumPy values and Python numbers. Here they are nodes, so that a cut path can be traced."""

import ast
import re
from collections.abc import Iterable

from migrate.analysis.heap import Value
from migrate.analysis.machine import Machine
from migrate.analysis.values import (
    Arguments,
    Box,
    Const,
    External,
    Kind,
    Node,
    is_data,
    leaves,
    nodes_in,
)
from migrate.checks.observe.facts import OTHER_FLOATS, Break, Facts, is_derived, is_eager

_MAKES_ARRAYS = re.compile(r"numpy\.|cv2\.(imread|resize)$|.*keras.*\.img_to_array$")
_CONVERTS = re.compile(
    r"(scipy|cv2|skimage|math|sklearn\.metrics)\.|builtins\.(float|int)$"
    r"|.*keras.*\.(backend\.(eval|get_value)|ops\.convert_to_numpy)$"
)
_DISCRETE = re.compile(r"int|arg(max|min|sort)|round|floor|ceil|digitize|to_categorical")
_GIVES_DOUBLES = re.compile(r"numpy\.(zeros|ones|eye|linspace|random\.(randn?|normal|uniform))")
_KEEPS_THE_DTYPE = ("reshape", "copy", "ravel", "flatten", "expand_dims", "squeeze")
_READS_NO_VALUES = re.compile(r"shape|ndim|size|(zeros|ones|empty)_like")


def make(m: Machine, facts: Facts, name: str, given: Iterable[Value]) -> Node:
    inputs = () if _READS_NO_VALUES.fullmatch(name) else nodes_in(given)
    node = m.node(Kind.TENSOR, inputs, label=name)
    facts.arrays[node] = True
    facts.cuts[node] = Break.DISCRETE if _DISCRETE.fullmatch(name) else Break.NUMPY
    return node


def call(m: Machine, facts: Facts, name: str, arguments: Arguments) -> Value | None:
    """None for a call that is not known to give an array."""
    given = arguments.all()
    if not (_MAKES_ARRAYS.match(name) or (_CONVERTS.match(name) and nodes_in(given))):
        return None
    if {External("builtins.object"), Const("object")}.intersection(given):
        return None  # such an array holds the very tensors
    for leaf in leaves(given):
        is_numeric = isinstance(leaf, Node) and leaf.kind is not Kind.OBJECT
        if not (is_numeric or is_data(leaf) or isinstance(leaf, External)):
            return None
    # In a graph, np.sum and its like add up a list of tensors with the tensors' own operators.
    may_be_list = any(isinstance(v, Box) or getattr(v, "kind", 0) is Kind.UNKNOWN for v in given)
    if may_be_list and not all(map(facts.is_array, nodes_in(given))) and not is_eager(m):
        return None
    node = make(m, facts, name.rpartition(".")[2], given)
    if dtype := arguments.keywords.get("dtype"):
        note_dtype(facts, node, dtype)
    elif name.endswith(".randint") or (
        name in ("numpy.arange", "numpy.array") and is_whole(*given)
    ):
        facts.dtypes[node] = "int"
    elif _GIVES_DOUBLES.fullmatch(name) and not any(isinstance(v, External) for v in given):
        facts.dtypes[node] = "float64"
    elif node.label in _KEEPS_THE_DTYPE and given and given[0] in facts.dtypes:
        facts.dtypes[node] = facts.dtypes[node.inputs[0]]
    return node


def call_method(m: Machine, facts: Facts, array: Node, name: str, arguments: Arguments) -> Node:
    node = make(m, facts, name, [array, *arguments.all()])
    if name == "astype":
        note_dtype(facts, node, arguments.get(0, "dtype"))
    elif name in _KEEPS_THE_DTYPE and (dtype := facts.dtype_of(array)):
        facts.dtypes[node] = dtype
    return node


def is_one_number(node: Node) -> bool:
    """Whether an array may well be a single number, which can index a tensor too."""
    if node.label in ("argmax", "argmin") and isinstance(node.at, ast.Call):
        is_function = node.at.args and not isinstance(node.at.args[0], (ast.Constant, ast.UnaryOp))
        return len(node.at.args) + len(node.at.keywords) == bool(is_function)
    return node.label in ("int", "item", "numpy") or is_derived(node)


def is_whole(*values: Value) -> bool:
    found = list(leaves(values))
    return bool(found) and all(
        isinstance(leaf, Const) and type(leaf.value) is int for leaf in found
    )


def note_dtype(facts: Facts, node: Node, dtype: Value | None) -> None:
    spelled = dtype.value if isinstance(dtype, Const) else getattr(dtype, "name", None)
    name = str(spelled).rpartition(".")[2]
    if re.fullmatch(r"u?int\d*|bool", name):
        facts.dtypes[node] = "int"
    elif name in ("float32", *OTHER_FLOATS):
        facts.dtypes[node] = name
    elif name == "float" and facts.is_array(node):  # to TensorFlow it is float32
        facts.dtypes[node] = "float64"
