"""Variables: those that the program makes by name, and those that layers make for it."""

import ast
import re

from migrate.analysis import calls, graph_state, switch_effects, syntax
from migrate.analysis.heap import Value
from migrate.analysis.machine import Machine
from migrate.analysis.trace import Collected, Entered, Place
from migrate.analysis.values import (
    ANY_TEXT,
    DATA,
    NO_TRAITS,
    NONE,
    Arguments,
    Box,
    Const,
    Function,
    Kind,
    Node,
    Trait,
    aliases,
    candidates,
    leaves,
    nodes_in,
    present,
    text_of,
)

TRAINABLE = "trainable_variables"
REGULARIZATION = "regularization_losses"
# Layers apply these to the variable in the open. Others go through get_variable, which on
# TF 1.15 builds the penalty where no tape sees it.
_LAYER_REGULARIZERS = {
    f"{part}_regularizer"
    for part in ("activity", "beta", "bias", "depthwise", "gamma", "kernel", "pointwise")
}
_SLIM_REGULARIZERS = {"biases_regularizer", "weights_regularizer"}
"""Slim hands these to a layer, except in the convolutions that make their own variables."""
_OWN_VARIABLES = re.compile(r"separable_conv|_in_plane$")
_MAY_BE_LAYER = Trait.WEIGHTS | Trait.UNSEEN
_FROM_SCOPES = Trait.CACHED | Trait.CACHED_BY_LOOP | Trait.RESOURCE | Trait.REF
_ALL_TRAINABLE = re.compile(
    r"(dense|conv\w+|embedding|lstm\w*|gru\w*|basic\w+cell|sequential|model|flatten|activation"
    r"|dropout|\w+pool\w+|reshape|inputlayer)$",
    re.IGNORECASE,
)
LAYERS_OWN = ANY_TEXT * 2
"""The label of a variable that a layer makes."""
LAYER_VARIABLE = re.compile(
    r"(\w*kernel|bias|weights|biases|gamma|beta|moving_\w+|embeddings?|w_\w+_diag)$"
)
_ASSIGNMENTS = ("assign", "scatter_")


def create(m: Machine, name: str, trainable: bool | None, traits: Trait = NO_TRAITS) -> Node:
    node = m.node(Kind.VARIABLE, label=name)
    node.traits = traits | node.traits & _FROM_SCOPES
    node.trainable = None if trainable and "freezing creator" in m.run.keywords_seen else trainable
    if m.run.getters and not m.only_surveys:
        m.lose(calls.call_back(m, m.run.getters, [], Entered.INDIRECTLY))
    m.run.variables.append(node)
    regularizers = m.run.regularizers
    if regularizers and trainable is not False:
        in_the_open = _LAYER_REGULARIZERS
        if "depthwise layer" not in m.run.keywords_seen:
            in_the_open = in_the_open | _SLIM_REGULARIZERS
        hidden = Trait.REGULARIZER if regularizers - in_the_open else NO_TRAITS
        penalty = m.node(Kind.TENSOR, [node], hidden)
        m.run.collected.append(Collected(REGULARIZATION, node.graph, penalty))
    return node


def declare(m: Machine, function: str, arguments: Arguments) -> Node:
    """tf.Variable, tf.get_variable and their kin."""
    by_name = function not in ("Variable", "ResourceVariable", "RefVariable", "VariableV1")
    by_name &= function != "variable"
    flag = arguments.get(5 if by_name else 1, "trainable") or NONE
    trainable = flag.value is not False if isinstance(flag, Const) else None
    given_name = arguments.get(0 if by_name else None, "name")
    name = text_of(given_name) if given_name else "Variable"
    traits = scope_traits(arguments) | (Trait.RESOURCE if "Resource" in function else NO_TRAITS)
    traits |= Trait.SHARED if by_name else NO_TRAITS
    traits |= Trait.FLAG if isinstance(getattr(arguments.get(0), "value", 0), bool) else NO_TRAITS
    if by_name and arguments.positional[4:5] not in ([], [NONE]):
        m.run.regularizers.add("regularizer")
    start = arguments.get(3, "initializer") if by_name else arguments.get(0, "initial_value")
    switch_effects.note_initial_value(m, start or NONE)
    node = create(m, name.rpartition("/")[2], trainable, traits)
    for key in leaves([arguments.keywords.get("collections", NONE)]):
        if key != NONE:
            m.run.collected.append(Collected(collection_key(key), node.graph, node))
    if by_name and "custom_getter" in m.run.keywords_seen:
        return m.node(Kind.TENSOR, [], Trait.UNSEEN, [node], "a custom_getter")
    return node


def note_layers(m: Machine, name: str, arguments: Arguments) -> None:
    """A layer is called by this name, or is handed to slim's repeat or stack."""
    names = [name, getattr(arguments.get(2 if name.endswith("repeat") else 1), "name", "")]
    if any(map(_OWN_VARIABLES.search, names)):
        m.run.keywords_seen.add("depthwise layer")


def note_options(m: Machine, arguments: Arguments) -> None:
    """Remember the keywords that change how later variables and loops behave."""
    for keyword, value in arguments.keywords.items():
        if value not in (NONE, Const(False)):
            m.run.keywords_seen.add(keyword)
            if keyword.endswith(("regularizer", "regularizers")):
                m.run.regularizers.add(keyword)
            if keyword.endswith("_params"):
                _note_passed_on(m, value)
            if keyword == "custom_getter" and value not in m.run.getters:
                m.run.getters.append(value)
                note_maker(m, [value])
    if arguments.keywords.get("validate_shape", Const(True)) != Const(True):
        m.run.ref_semantics.append(("lets a variable change its shape", m.place))


def _note_passed_on(m: Machine, options: Value) -> None:
    """A dict such as normalizer_params holds the keywords of another layer."""
    for items in (box.items for box in present(options) if isinstance(box, Box)):
        values = items.values if items.exact else (DATA,) * len(items.keys)
        keywords = dict(zip(map(text_of, items.keys), values, strict=False))
        note_options(m, Arguments(keywords=keywords))
        if keywords.get("trainable", Const(True)) != Const(True):
            m.run.keywords_seen.add("frozen layer")


def note_maker(m: Machine, given: list[Value]) -> None:
    """A variable creator or a custom getter may make a variable frozen that was not asked to be."""
    makers = [leaf for leaf in leaves(given) if isinstance(leaf, Function)]
    if not makers or any("trainable" in syntax.text(maker.node) for maker in makers):
        m.run.keywords_seen |= {"frozen layer", "freezing creator"}


def scope_traits(arguments: Arguments) -> Trait:
    cached = arguments.keywords.get("caching_device", NONE) != NONE
    resource = arguments.keywords.get("use_resource", NONE)
    kind = Trait.RESOURCE if resource == Const(True) else Trait.REF
    kind = NO_TRAITS if resource is NONE else kind
    return kind | (Trait.CACHED if cached else NO_TRAITS)


def collection_key(value: Value) -> str:
    name: str = getattr(value, "name", "")
    if ".GraphKeys." not in name:
        return text_of(value)
    key = name.rpartition(".")[2].lower()
    return {"global_variables": "variables"}.get(key, key)


def made_by_layer(m: Machine, labels: list[str], traits: Trait = NO_TRAITS) -> list[Node]:
    """Stand-ins for the weights and the statistics that a layer may make."""
    is_plain = all(map(_ALL_TRAINABLE.match, labels)) and not has_frozen_layers(m)
    flags = [True] if is_plain else [True, False]
    return [create(m, LAYERS_OWN, trainable, traits | Trait.SHARED) for trainable in flags]


def has_frozen_layers(m: Machine) -> bool:
    return "frozen layer" in m.run.keywords_seen


def implied(m: Machine, holder: Node, may_build: bool = True) -> list[Node]:
    """The variables of an object that is being called, which may make them now."""
    parts = parts_of(holder)
    unbuilt = [part for part in parts if not part.owned and part.kind is not Kind.VARIABLE]
    if (
        may_build
        and unbuilt
        and any(part.foreign_since is not None or part.traits & _MAY_BE_LAYER for part in parts)
    ):
        made = tuple(made_by_layer(m, [part.label for part in unbuilt], Trait.WEIGHTS))
        for part in unbuilt:
            part.owned = made
    return _variables(parts)


def parts_of(holder: Node) -> list[Node]:
    """An object, and the objects and variables that it holds."""
    found = dict.fromkeys(candidates(holder))
    pending = list(found)
    while pending:
        node = pending.pop()
        inner = [*(node.memory.parts if node.memory else ())]
        if Trait.INNER in node.traits:
            inner += candidates(node.inputs[0])
        elif node.kind is Kind.OBJECT:
            inner += [
                n for other in node.inputs for n in candidates(other) if n.kind is Kind.OBJECT
            ]
        new = [other for other in inner if other not in found]
        found |= dict.fromkeys(new)
        pending += new
    return list(found)


def _variables(parts: list[Node]) -> list[Node]:
    found = (n for part in parts for n in (part, *part.owned) if n.kind is Kind.VARIABLE)
    return list(dict.fromkeys(found))


def owned_by(holder: Node, trainable_only: bool) -> list[Node]:
    return [
        n for n in _variables(parts_of(holder)) if not trainable_only or n.trainable is not False
    ]


def as_trainable(m: Machine, variable: Node) -> Node:
    """The variable as a list of trainable variables gives it: if it is there, it is trainable."""
    if variable.trainable:
        return variable
    listed = m.one_of([variable])
    listed.trainable = True
    return listed


def twins(variable: Node, others: list[Node]) -> list[Node]:
    """The variables that asking by name, with reuse, may have made this one the same as."""
    if Trait.SHARED not in variable.traits:
        return []
    return [
        other
        for other in others
        if Trait.SHARED in other.traits
        and _may_share_name(other.label, variable.label)
        and other.trainable in (variable.trainable, None)
        and not graph_state.differ(other.graph, variable.graph)
    ]


def _may_share_name(one: str, other: str) -> bool:
    for layers, named in ((one, other), (other, one)):
        if layers == LAYERS_OWN and ANY_TEXT not in named:
            return LAYER_VARIABLE.match(named) is not None
    return one == other or ANY_TEXT in one + other


def is_variable(value: Value) -> bool:
    return isinstance(value, Node) and any(n.kind is Kind.VARIABLE for n in candidates(value))


def note_tested(m: Machine, value: Value, test: ast.expr) -> None:
    """A ref variable is always true. In a graph, a resource variable raises."""
    if nodes := [option for option in present(value) if isinstance(option, Node)]:
        place = Place(m.environment.source, test)
        switch_effects.rely(m, nodes, "tests a variable's truth", place)


def call_method(m: Machine, node: Node, name: str, arguments: Arguments) -> Value | None:
    if name in ("add_weight", "add_variable"):
        variable = declare(m, "Variable", Arguments(keywords=arguments.keywords))
        node.owned += (variable,)
        return variable
    for averages in candidates(node) if name == "apply" else ():
        if averages.label == "ExponentialMovingAverage":  # it makes its copies under init_scope
            averages.owned += (create(m, averages.label, False, Trait.WEIGHTS),)
    if name.startswith(_ASSIGNMENTS):
        return assign(m, node, arguments)
    if name == "_ref" and is_variable(node):
        switch_effects.rely(m, [node], "calls _ref() on a variable")
        return m.node(Kind.TENSOR, [node], Trait.READ, label="value")
    if name in ("value", "read_value", "initialized_value") and is_variable(node):
        hidden = Trait.UNRECORDED if name == "initialized_value" else NO_TRAITS
        return m.node(Kind.TENSOR, [node], Trait.READ | hidden, label=name)
    return None


def note_update(m: Machine, variables: list[Value]) -> None:
    if switch_effects.in_body(m, Entered.BRANCH, Entered.LOOP_BODY):
        m.run.updated_in_bodies += nodes_in(variables)
        m.run.times_of_updates.append(m.heap.tick())


def assign(m: Machine, variable: Value, arguments: Arguments) -> Node:
    note_update(m, [variable])
    m.note_stale_reads(nodes_in(arguments.all()))
    if name := arguments.keywords.get("name"):
        m.run.named_updates.add(text_of(name).rpartition("/")[2])
    results = [node for node in aliases(nodes_in([variable])) if Trait.ASSIGNED in node.traits]
    switch_effects.note_used_as_tensor(m, results, "assigns to")
    return m.node(Kind.TENSOR, [variable], Trait.UPDATE | Trait.ASSIGNED)
