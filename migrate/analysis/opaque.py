"""Tensors, and objects whose code is not in sight: their attributes, items and methods.

Such an object is taken to remember everything that it is given, and to be able to hand any of
it back.
"""

import ast
import re
from collections.abc import Callable, Iterable
from functools import reduce
from operator import or_

from migrate.analysis import calls, graph_state, keras_layers, switch_effects, syntax, variables
from migrate.analysis.heap import UNSET, Scope, Slot, Value
from migrate.analysis.machine import SINGLE, Machine, samples
from migrate.analysis.trace import Entered
from migrate.analysis.values import (
    ANY_TEXT,
    CONTROL_FLOW,
    DATA,
    NO_TRAITS,
    NONE,
    Arguments,
    Const,
    Kind,
    Memory,
    Node,
    Trait,
    aliases,
    candidates,
    is_data,
    leaves,
    nodes_in,
)

_METADATA = {"shape", "dtype", "device", "ndim", "trainable", "state_size", "output_size", "size"}
_SYMBOLIC = {"input", "inputs", "output", "outputs"}
_NAMES_AN_OP = re.compile(r"(\b|_)(op|operation|consumer)(\b|_)")
_TRAINABLE_LISTS = {"trainable_variables", "trainable_weights"}
_GIVE_DATA = {
    *("get_shape", "set_shape", "numpy", "as_list", "ref", "predict", "predict_on_batch"),
    *("get_weights", "set_weights", "evaluate", "fit", "train_on_batch", "summary", "compile"),
    *("load_weights", "save_weights", "save", "restore", "load", "get_config"),
}
_MAY_BUILD = {"predict", "evaluate", "fit", "load"}
_SIDE_BY_SIDE = {"dequeue", "dequeue_many", "dequeue_up_to", "get_next"}
_BUILDS = {"", "__call__", "apply", "build", "call"}
_GIVE_UPDATES = {"minimize", "apply_gradients", "get_updates"}
_REWIRES = {"_update_input", "_set_attr"}
_REF_INTERNALS = {"_variable", "_snapshot"}
_ONLY_OF_A_TENSOR = {"name", "value_index", "__class__"}
_OP_STRUCTURE = {"inputs", "outputs", "type", "op_def", "node_def", "consumers"}
_LENT = CONTROL_FLOW | Trait.UNSEEN | Trait.UNRECORDED | Trait.FUNCTION | Trait.OVERRIDE
_LENT |= Trait.WEIGHTS


def _state(node: Node) -> Scope:
    node.state = node.state or Scope(node.time)
    return node.state


def _remembered(node: Node, name: str, make: Callable[[], Node]) -> Value:
    """The same node each time that the attribute is read, in any branch."""
    slots = _state(node).slots
    if name not in slots or slots[name].past[0] is UNSET:
        stored = slots[name].value if name in slots else UNSET
        if stored is not UNSET:
            return stored
        slots[name] = Slot(node.time, make())
    return slots[name].value


def _memories(node: Node) -> list[Memory]:
    return [member.memory for member in candidates(node) if member.memory]


def kept(node: Node) -> list[Value]:
    found = (value for memory in _memories(node) for value in (memory.tensors, *memory.others))
    return [value for value in dict.fromkeys(found) if value]


def keep(m: Machine, node: Node, values: Iterable[Value]) -> None:
    found = [leaf for leaf in leaves(values) if not is_data(leaf)]
    if not found or node.kind in SINGLE:
        return
    nodes = [leaf for leaf in found if isinstance(leaf, Node)]
    parts = [
        part
        for other in nodes
        if other.kind is not Kind.TENSOR
        for part in candidates(other)
        if part.kind in (Kind.OBJECT, Kind.VARIABLE) or part.owned
    ]
    traits = reduce(or_, {part.traits for part in parts if _lends(part)}, NO_TRAITS)
    for member in candidates(node):
        memory = member.memory = member.memory or Memory()
        m.spend(len(parts) // 16)
        memory.parts |= dict.fromkeys(parts)
        memory.traits |= traits
        memory.others |= {leaf: None for leaf in found if not isinstance(leaf, Node)}
        if nodes:
            memory.tensors = m.one_of([*nodes, memory.tensors] if memory.tensors else nodes)
            memory.tensors.kind = Kind.UNKNOWN


def set_attribute(m: Machine, node: Node, name: str, value: Value) -> None:
    if name == "trainable":
        m.run.keywords_seen.add("frozen layer")
    members = candidates(node)
    for member in members:
        if name == "_trainable":
            member.trainable = None
        if member.foreign_since is not None:
            _outside_part(m, member, name)
        m.store(_state(member).slot(name), value, len(members) == 1)
    keep(m, node, [value])
    for model in keras_layers.models_behind(m, node) if calls.is_own_callable(value) else ():
        keep(m, model, [value])


def _outside_part(m: Machine, node: Node, name: str) -> Value:
    since = max(node.foreign_since or 0, m.last_outside_call)
    label = f"{node.label}{'' if name[0] == '[' else '.'}{name}"
    return _remembered(node, name, lambda: m.foreign(label, since))


def attribute(m: Machine, node: Node, name: str) -> Value:
    if name == "dtype" and node.kind is Kind.VARIABLE and _is_compared(m):
        switch_effects.rely(m, [node], "compares a variable's dtype, which is a ref's own")
    if name in _METADATA:
        return DATA
    if name == "graph":
        return node.graph
    m.spend(len(candidates(node)) // 2)
    return m.join([_attribute(m, member, name) for member in candidates(node)])


def _is_compared(m: Machine) -> bool:
    return isinstance(m.environment.source.index.parent.get(m.at), ast.Compare) if m.at else False


def _attribute(m: Machine, node: Node, name: str) -> Value:
    if name in _ONLY_OF_A_TENSOR and node.traits:
        switch_effects.note_used_as_tensor(m, [node], f"reads .{name} of")
    if name == "name":
        if node.label == "op":
            switch_effects.note_used_as_tensor(m, node.inputs[:1], "reads the name of")
        return Const(f"{ANY_TEXT}{node.label}:0") if node.kind is Kind.VARIABLE else DATA
    if node.state and node.state.get(name) is not UNSET:
        return node.state.get(name)
    if name in _OP_STRUCTURE and node.label == "op" and node.inputs:
        m.run.inspected.append((node.inputs[0], m.place))
        switch_effects.rely(m, node.inputs[:1], "inspects a variable's op")
        switch_effects.note_used_as_tensor(m, node.inputs[:1], "inspects")
    if name in _REF_INTERNALS:
        switch_effects.rely(m, [node], f"reads a variable's {name}")
    if name == "initializer":
        return DATA
    if name in _SYMBOLIC and _may_be_keras(m, node) and not _is_an_op(m, node):
        return m.node(Kind.UNKNOWN, [node, *kept(node)], Trait.SYMBOLIC)
    if node.foreign_since is not None and name != "op":
        return _outside_part(m, node, name)
    if name == "bias" and _has_no_bias(node):
        return NONE
    weights = keras_layers.weights_behind(m, node, name)
    if name in _TRAINABLE_LISTS or name in ("variables", "weights", "kernel", "bias"):
        is_one = name in ("kernel", "bias")
        trainable_only = name in _TRAINABLE_LISTS or (is_one and not variables.has_frozen_layers(m))
        if owned := variables.owned_by(node, trainable_only):
            if name in _TRAINABLE_LISTS:
                owned = [variables.as_trainable(m, variable) for variable in owned]
            # A Keras model gives a list, and a tf.Module a tuple.
            kind = list if node.label in ("Model", "Sequential", "load_model") else tuple
            return m.one_of(owned) if is_one else m.box(kind, samples(owned))
    held = [value for value in kept(node) if not isinstance(value, Node)]
    inputs = [node, *kept(node), *weights]
    view = m.node(Kind.UNKNOWN, inputs, Trait.INNER | lent(node), label=name)
    view.callbacks = node.callbacks
    return m.join([view, *held])


def _has_no_bias(layer: Node) -> bool:
    options = layer.at.keywords if layer.kind is Kind.OBJECT and type(layer.at) is ast.Call else []
    return any(
        option.arg == "use_bias" and syntax.text(option.value) == "False" for option in options
    )


def _may_be_keras(m: Machine, node: Node) -> bool:
    """What is out of sight holds a call back anyway, so it takes some sign of being Keras's."""
    is_supplied = any(other.foreign_since is not None for other in aliases([node]))
    if not is_supplied and Trait.UNSEEN not in node.traits:
        return m.project.mentions_keras
    receiver = syntax.text(m.at.value).lower() if isinstance(m.at, ast.Attribute) else "model"
    is_named_so = m.project.mentions_keras and ("model" in receiver or "layer" in receiver)
    return is_named_so or m.environment.source.contains("keras")


def _is_an_op(m: Machine, node: Node) -> bool:
    """Ops have inputs and outputs too. Where it is not in sight, what it is called decides."""
    if node.kind is Kind.OBJECT or not isinstance(m.at, ast.Attribute):
        return node.label == "op"
    return node.label == "op" or _NAMES_AN_OP.search(syntax.text(m.at.value)) is not None


def element(m: Machine, node: Node, key: Value) -> Value:
    """node[key]: an op if the node is a tensor, a member if it is a container."""
    if node.kind in SINGLE:
        return m.node(Kind.TENSOR, [node])
    if node.kind is Kind.LIST:
        result = m.one_of([node])
        result.kind = Kind.TENSOR
    else:
        name = f"[{key.value!r}]" if isinstance(key, Const) else "[...]"
        members = [
            member if member.foreign_since is None else _outside_part(m, member, name)
            for member in candidates(node)
        ]
        same = members if node.is_op or members != candidates(node) else [node]
        result = m.node(Kind.UNKNOWN, [node], lent(node), [*same, *kept(node)])
        result.callbacks = node.callbacks
    if isinstance(key, Const) and isinstance(key.value, int) and key.value >= 0:
        result.index = key.value
    result.is_item, result.may_be_none = True, node.may_be_none
    return m.join([result, *(value for value in kept(node) if not isinstance(value, Node))])


def part(m: Machine, node: Node) -> Value:
    """node[a:b]"""
    if node.kind in SINGLE:
        return m.node(Kind.TENSOR, [node])
    return m.node(node.kind, may_be=[node, *kept(node)], traits=lent(node))


def lent(node: Node) -> Trait:
    """The traits that an object passes on to what is computed with it."""
    if node.kind in SINGLE:
        return NO_TRAITS
    found = {member.memory.traits for member in candidates(node) if member.memory}
    found |= {member.traits for member in candidates(node) if _lends(member)}
    return reduce(or_, found, NO_TRAITS) & _LENT


def _lends(node: Node) -> bool:
    return bool(node.traits) and (
        node.kind is Kind.OBJECT or bool(node.callbacks) or Trait.INNER in node.traits
    )


def call_method(m: Machine, node: Node, name: str, arguments: Arguments) -> Value:
    members = candidates(node)
    stored = [n.state.get(name) for n in members if n.state and n.state.get(name) is not UNSET]
    if stored:
        return calls.call(m, m.join(stored), arguments)
    is_unknown = any(n.foreign_since is not None or Trait.UNSEEN in n.traits for n in members)
    if is_unknown:
        m.trace.unresolved_methods.add(name)
    is_fed = name == "eval" and (arguments.positional or "feed_dict" in arguments.keywords)
    if is_fed or name in ("consumers", "set_shape"):  # a variable's eval() takes only a session
        switch_effects.note_used_as_tensor(m, members, f"calls {name}() on")
    if name == "consumers":  # any op that was ever made from it
        return m.node(Kind.UNKNOWN, [node], Trait.BY_NAME)
    if name in _REWIRES:
        switch_effects.note_rewiring(m)
    is_op = any(Trait.UPDATE in n.traits or n.label in ("op", "group") for n in members)
    if name == "eval" or (name == "run" and is_op and not is_unknown):
        return graph_state.run_session(m, arguments.after(node))
    if name in ("set_shape", "initialized_value"):
        switch_effects.rely(m, members, f"calls {name}() on a variable")
    # An object of unknown class may well have a predict() that builds a graph.
    if name in _GIVE_DATA and not (is_unknown and name in _MAY_BUILD and nodes_in(arguments.all())):
        return DATA
    if name in ("minimize", "get_updates", "compute_gradients", "get_gradients"):
        m.run.optimised.append((m.heap.tick(), nodes_in(arguments.all())))
        switch_effects.note_differentiated(m, nodes_in(arguments.all()))
    if name in _GIVE_UPDATES:
        step = [arguments.get(1, "global_step") or DATA] if name != "get_updates" else []
        variables.note_update(m, step)
        return m.node(Kind.OBJECT, step, Trait.UPDATE)
    if (known := variables.call_method(m, node, name, arguments)) is not None:
        return known
    if node.kind not in SINGLE and (known := graph_state.call_method(m, DATA, name, arguments)):
        return known
    if any(member.label == "GradientTape" for member in members):
        takes_gradient = name in ("gradient", "jacobian", "batch_jacobian")
        result = m.node(Kind.UNKNOWN, arguments.all() if takes_gradient else [], Trait.TAPED)
        result.may_be_none = True
        if takes_gradient:
            m.run.optimised.append((result.time, nodes_in(arguments.all()[:1])))
        return result
    if name in ("compute_gradients", "get_gradients"):
        return m.node(Kind.UNKNOWN, arguments.all(), Trait.LEGACY, may_be=m.run.variables)
    if name in ("values", "items", "keys", "copy", "get") and node.kind not in SINGLE:
        return m.join([element(m, node, DATA), *arguments.positional[1:]])
    if name in _SIDE_BY_SIDE and not is_unknown:
        # Nothing is differentiable through a queue, a reader or a dataset.
        return m.node(Kind.UNKNOWN, traits=Trait.SIDE_BY_SIDE, label=name)
    return call(m, node, arguments, name)


def call(m: Machine, node: Node, arguments: Arguments, method: str = "") -> Value:
    """Call the object, or one of its methods."""
    members = candidates(node)
    m.spend(1 + len(members) // 4)
    given, memory = arguments.all(), kept(node)
    traits = lent(node) | graph_state.control_flow_of(arguments)
    traits |= graph_state.branches_on_flag(given[1:])
    label = next((member.label for member in members if member.label), "")
    if any(member.foreign_since is not None for member in members):
        traits |= Trait.UNSEEN
        label = f"{label}.{method}" if method else label
        m.last_outside_call = m.heap.time
    elif any(Trait.UNSEEN in member.traits for member in members):
        traits |= Trait.UNSEEN
    # A layer's output depends on its input and on its weights, not on its earlier inputs.
    is_layer = not method and Trait.UNSEEN not in traits
    remembered = () if is_layer else nodes_in(memory)
    held = [*(f for member in members for f in member.callbacks), *memory]
    for other in keras_layers.hidden_parts(m, node) if method in _BUILDS else ():
        traits |= lent(other)
        held += [*other.callbacks, *(other.memory.others if other.memory else ())]
    entered = Entered.FROM_OUTSIDE if Trait.UNSEEN in traits else Entered.INDIRECTLY
    returned = calls.call_back(m, [*held, *given], given, entered)
    may_build = method in _BUILDS or method == "get_layer" or Trait.UNSEEN in traits
    made = [] if node.kind in SINGLE else variables.implied(m, node, may_build)
    for other in nodes_in(given):
        traits |= lent(other)
    inputs = [node, *remembered, *made, *calls.reachable_nodes(given), *returned]
    keys = keras_layers.cache_keys(m, node, given) if method in _BUILDS else []
    cached = [m.trace.cached_calls[key] for key in keys if key in m.trace.cached_calls]
    result = m.node(Kind.UNKNOWN, inputs, traits, [*given, *returned, *remembered, *cached], label)
    for key in keys:
        m.trace.cached_calls.setdefault(key, result)
    keep(m, node, [result, *given])
    return result
