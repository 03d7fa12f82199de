"""TensorFlow's functions, where a tape needs more of them than `migrate` does."""

import re
from collections.abc import Callable

from migrate.analysis import tf_names
from migrate.analysis.heap import Value
from migrate.analysis.machine import Machine
from migrate.analysis.values import (
    DATA,
    Arguments,
    Const,
    Kind,
    Node,
    Trait,
    candidates,
    leaves,
    nodes_in,
)
from migrate.checks.observe import arrays
from migrate.checks.observe.facts import A_FLOAT, Break, Facts

_DISCRETE = {
    *("argmax", "argmin", "argsort", "round", "floor", "ceil", "equal", "not_equal", "greater"),
    *("greater_equal", "less", "less_equal", "count_nonzero"),
}
_KERAS_OPS = re.compile(r"keras\.(ops|backend|activations)\.")
_KERAS_ONLY = {"sum", "mean", "max", "min", "prod", "std", "var", "dot", "power", "clip", "take"}
_MATHEMATICS = re.compile(
    r"tensorflow\.(math|linalg|nn|image|signal|losses|metrics|random)\.[a-z]\w+$"
    r"|tensorflow\.(repeat|sort|reverse_sequence|tensor_scatter_nd_\w+|clip_by_global_norm)$"
    r"|tensorflow\.experimental\.numpy\.(sum|mean|max|min|dot|matmul|square|sqrt|exp|log)$"
    r"|keras\.(\w+\.)?(ops|backend|losses|metrics|activations)\.[a-z]\w+$"
)
_MAY_DO_NOTHING = re.compile(
    r"cast|convert|dropout|accumulate|add_n|conj|real|linear|crop|resize|flip|rot90|rnn|_phase"
    r"|switch|cond|loop|scan|map|get|flatten|to_dense|array|variable|function|print|update"
)
_CONVERSIONS = ("constant", "convert_to_tensor", "cast")
_FLOAT32_BY_DEFAULT = ("ones", "zeros", "normal", "uniform", "random_normal", "random_uniform")
_VARIABLES = ("Variable", "get_variable")


def call(
    m: Machine, facts: Facts, spelled: str, arguments: Arguments, usual: Callable[[], Value]
) -> Value:
    name = tf_names.canonical(spelled)
    last = name.rpartition(".")[2]
    first = arguments.get(0, "value", "x", "initial_value", "input", "ref") or DATA
    if name.startswith("tensorflow.data.") and ("Dataset" in name):
        usual()
        facts.datasets.add(dataset := m.node(Kind.UNKNOWN, label="Dataset"))
        return dataset
    if last in _DISCRETE and Trait.OVERRIDE not in m.ambient | m.escaped:
        return cut(m, facts, last, arguments.all(), Break.DISCRETE)
    if last in _CONVERSIONS:
        default: Value | None = Const("float32") if ".backend." in name else None
        if arguments.get(None, "dtype_hint", "preferred_dtype"):
            default = DATA  # a hint may or may not be taken
        return _convert(m, facts, last, first, arguments.get(1, "dtype") or default)
    if last == "numpy_function":
        usual()
        return cut(m, facts, last, arguments.all(), Break.NUMPY)
    if _KERAS_OPS.search(name) and (last in _KERAS_ONLY or last in tf_names.ONE_NEW_TENSOR):
        return m.node(Kind.TENSOR, arguments.all(), label=last)
    result = usual()
    if not isinstance(result, Node):
        return result
    if _MATHEMATICS.search(name) and not _MAY_DO_NOTHING.search(last):
        result.may_be = ()
        facts.made_anew.add(result)
    if last in _VARIABLES and result.kind is Kind.VARIABLE:
        _note_variable(m, facts, spelled, result, arguments)
    elif last == "range" and arrays.is_whole(*arguments.all()):
        facts.dtypes[result] = "int"
    elif last.startswith("assign"):
        note_assignment(m, facts, first, arguments.all()[1:])
    elif result.kind is Kind.TENSOR:
        is_default = last in _FLOAT32_BY_DEFAULT and len(arguments.all()) == 1
        is_default &= "keras" not in name and "numpy" not in name  # they have their own defaults
        dtype = Const("float32") if is_default else arguments.keywords.get("dtype")
        arrays.note_dtype(facts, result, dtype)
    if any(map(facts.is_symbolic, nodes_in(arguments.all()))) and result.kind is not Kind.OBJECT:
        facts.symbols[result] = True
    return result


def cut(m: Machine, facts: Facts, name: str, given: list[Value], why: Break) -> Node:
    node = m.node(Kind.TENSOR, given, label=name)
    facts.cuts[node] = why
    return node


def _note_dtype(facts: Facts, node: Node, value: Value, dtype: Value | None) -> None:
    if dtype is not None:
        arrays.note_dtype(facts, node, dtype)
    elif arrays.is_whole(value):
        facts.dtypes[node] = "int"
    elif set(leaves([value])) == {A_FLOAT}:
        facts.dtypes[node] = "float32"
    elif isinstance(value, Node) and value in facts.dtypes:
        facts.dtypes[node] = facts.dtypes[value]


def _convert(m: Machine, facts: Facts, name: str, value: Value, dtype: Value | None) -> Node:
    """A tensor that is given may be handed back, and so may a variable that is cast."""
    same = [
        node
        for node in nodes_in([value])
        if not facts.is_array(node) and (name == "cast" or node.kind is not Kind.VARIABLE)
    ]
    node = m.node(Kind.TENSOR, [value], may_be=same, label=name)
    _note_dtype(facts, node, value, dtype)
    if name == "cast" and facts.dtypes.get(node) == "int":
        facts.cuts[node], node.may_be = Break.DISCRETE, ()
    elif name == "cast" and node in facts.dtypes and isinstance(value, Node):
        is_other = facts.float_dtype_of(value) not in (None, facts.dtypes[node])
        if is_other and not m.project.containing("enable_numpy_behavior"):  # which does promote
            node.may_be = ()
    elif name == "constant":
        node.label = "convert_to_tensor"
    return node


def _note_variable(
    m: Machine, facts: Facts, spelled: str, variable: Node, arguments: Arguments
) -> None:
    settings = [name for name, _ in m.run.settings]
    if "keras" in spelled:
        facts.keras_variables[variable] = spelled
        flag = arguments.get(3, "trainable") or Const(True)
        variable.trainable = bool(flag.value) if isinstance(flag, Const) else None
    elif ".v1." in spelled and "disable_v2_behavior" in settings:
        may_be_resource = any(
            m.project.containing(word) for word in ("enable_resource_variables", "use_resource")
        )
        if Trait.REF in variable.traits or not may_be_resource:
            facts.ref_variables.add(variable)
    if spelled.endswith(".Variable"):
        value = arguments.get(0, "initial_value", "initializer") or DATA
        if len(arguments.positional) < 2 and "keras" not in spelled:
            _note_dtype(facts, variable, value, arguments.keywords.get("dtype"))
        note_assignment(m, facts, variable, [value])


def note_assignment(m: Machine, facts: Facts, variable: Value, given: list[Value]) -> Node:
    """A variable takes the numbers of what it is given, and none of their history."""
    copy = cut(m, facts, "assign", given, Break.ASSIGNMENT)
    for node in nodes_in([variable]):
        for member in candidates(node):
            facts.assignments[facts.owners.get(member, member)].append(copy)
    return copy
