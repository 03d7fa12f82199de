"""What a call into TensorFlow does to the graph."""

import ast

from migrate.analysis import (
    arg_scopes,
    calls,
    cells,
    containers,
    gradients,
    graph_state,
    keras_layers,
    leaks,
    opaque,
    switch_effects,
    syntax,
    tf_control,
    tf_names,
    variables,
)
from migrate.analysis.heap import Value
from migrate.analysis.machine import Machine
from migrate.analysis.trace import Collected, Entered
from migrate.analysis.values import (
    ANY_TEXT,
    CONTROL_FLOW,
    DATA,
    NO_TRAITS,
    NONE,
    Arguments,
    Class,
    Const,
    Context,
    External,
    Graph,
    Instance,
    Kind,
    Node,
    Session,
    Trait,
    Wrapped,
    ancestors,
    leaves,
    nodes_in,
    present,
)

_VARIABLE_LISTS = {
    "trainable_variables": variables.TRAINABLE,
    "get_trainable_variables": variables.TRAINABLE,
    **dict.fromkeys(("global_variables", "all_variables", "local_variables"), "variables"),
    **dict.fromkeys(("model_variables", "get_variables", "get_model_variables"), "variables"),
}
_LOSS_LISTS = {
    "get_losses": ["losses"],
    "get_regularization_losses": [variables.REGULARIZATION],
    "get_regularization_loss": [variables.REGULARIZATION],
    "get_total_loss": ["losses", variables.REGULARIZATION],
}
_DECORATORS = {"function", "defun", "Defun", "custom_gradient", "make_template"}
_PLAIN_SCOPES = {"name_scope", "device", "colocate_with", "get_variable_scope", "arg_scope"}


def call(m: Machine, spelled: str, arguments: Arguments) -> Value:
    name = tf_names.canonical(spelled)
    last = name.rpartition(".")[2]
    variables.note_options(m, arguments)
    switch_effects.note_call(m, name, arguments)
    m.graph_work += name.endswith("app.run") or not tf_names.gives_data(name)
    if function := tf_names.gradient_function(spelled):
        return gradients.record(m, function, spelled, arguments)
    if ANY_TEXT in name:
        return calls.call_unseen(m, "a TensorFlow function chosen at run time", arguments)
    for model in (_state, _structure, tf_control.call):
        if (result := model(m, name, last, arguments)) is not None:
            return result
    if tf_names.gives_data(name):
        calls.call_back(m, arguments.all(), [], Entered.INDIRECTLY)
        m.lose(arguments.all() if last == "HParams" else [])
        return DATA
    return _op(m, name, last, arguments)


def _state(m: Machine, name: str, last: str, arguments: Arguments) -> Value | None:
    """Calls that read or change what is global: settings, graphs, scopes and collections."""
    if last in tf_names.SETTINGS and m.step:
        m.run.settings.append((last, m.step))
        return NONE
    if name.endswith("app.run"):
        return calls.run_main(m, arguments)
    if last in ("reset_default_graph", "clear_session"):
        m.store(m.default_graph, Graph())
        return NONE
    if last == "Graph":
        return Graph()
    if last == "get_default_graph":
        return m.default_graph.value
    if last.endswith("Session") or last in ("get_default_session", "get_session"):
        graphs = present(arguments.keywords.get("graph", NONE))
        session = Session(m.join(graphs) if graphs else m.default_graph.value)
        if last == "InteractiveSession":
            m.store(m.default_graph, session.graph)
        return session
    if last == "init_scope":
        return Context(Trait.UNRECORDED)
    if last == "variable_scope":
        if len(arguments.positional) > 3:
            m.run.keywords_seen.add("reuse")  # both may be among the positional arguments
            m.run.regularizers.add("regularizer")
        return Context(variables.scope_traits(arguments))
    if last == "variable_creator_scope":
        variables.note_maker(m, arguments.all())
        return Context()
    if last == "arg_scope":
        arg_scopes.note(m, arguments)
    if last in _PLAIN_SCOPES:
        if arguments.keywords.get("trainable", Const(True)) != Const(True):
            m.run.keywords_seen.add("frozen layer")
        if graph_state.control_flow_of(arguments) or graph_state.branches_on_flag(arguments.all()):
            m.run.keywords_seen.add("a training flag in an arg_scope")
        return Context()
    if last in _VARIABLE_LISTS:
        return graph_state.collection(m, _VARIABLE_LISTS[last])
    if last in _LOSS_LISTS:
        found = [graph_state.collection(m, key) for key in _LOSS_LISTS[last]]
        return found[0] if last.endswith("losses") else m.node(Kind.TENSOR, may_be=found)
    if last in tf_names.VARIABLE_MAKERS:
        variable = variables.declare(m, last, arguments)
        dtype = arguments.get(2 if "get_" in last else None, "dtype")
        variable.traits |= (
            Trait.FLAG if isinstance(dtype, External) and _is_boolean(dtype) else NO_TRAITS
        )
        return variable
    if last.endswith("global_step") and last != "global_step":
        return variables.create(m, switch_effects.GLOBAL_STEP, trainable=False)
    if last == "assign" and arguments.positional[2:]:
        variables.note_options(m, Arguments(keywords={"validate_shape": arguments.positional[2]}))
    if last.startswith(("assign", "scatter_")) and last != "scatter_nd":
        return variables.assign(m, arguments.get(0, "ref") or DATA, arguments)
    if last in tf_names.IMPORTS_OPS or name.endswith(("loader.load", "saved_model.load")):
        return _import(m, last, arguments)
    return (
        graph_state.call_method(m, m.default_graph.value, last, arguments)
        if last != "run"
        else None
    )


def _import(m: Machine, last: str, arguments: Arguments) -> Value:
    imported = m.node(Kind.UNKNOWN, arguments.all(), Trait.UNRECORDED | Trait.BY_NAME, label=last)
    if last != "import_graph_def":  # a meta graph brings its collections with it
        m.run.collected.append(Collected(ANY_TEXT, m.default_graph.value, imported))
    return imported


def _structure(m: Machine, name: str, last: str, arguments: Arguments) -> Value | None:
    """Calls that wrap functions or rearrange containers, and make no op."""
    first = arguments.get(0, "func", "structure")
    if last in _DECORATORS and "backend" not in name:
        inner = arguments.get(1, "func_") if last == "make_template" else first
        if last == "make_template":
            m.run.keywords_seen.add("reuse")
        is_wrapping = calls.is_own_callable if last == "Defun" else _is_callable  # it takes dtypes
        if inner and any(map(is_wrapping, present(inner))):
            return Wrapped(last, inner)
        return Wrapped("decorator", Const(last))
    if ".nest." in name and last == "flatten":
        return tf_control.flatten(m, first or DATA)
    if last in ("py_func", "numpy_function"):
        calls.call_back(m, arguments.all(), [], Entered.FROM_OUTSIDE)
        return m.node(Kind.UNKNOWN, arguments.all(), label=last)
    if last.endswith("Estimator") and (model := arguments.get(0, "model_fn")):
        _build_estimator(m, model, arguments)
        return m.node(Kind.OBJECT)
    return None


def _is_callable(value: Value) -> bool:
    return isinstance(value, (Node, Instance, Class, External)) or calls.is_own_callable(value)


def _build_estimator(m: Machine, model: Value, arguments: Arguments) -> None:
    """An Estimator calls model_fn in a graph of its own, on tensors from input_fn."""
    outer = m.default_graph.value
    m.store(m.default_graph, Graph())
    features, labels = m.node(Kind.UNKNOWN), m.node(Kind.UNKNOWN)
    given = Arguments([features], {"labels": labels}, more_keywords=DATA)
    given.keywords["params"] = arguments.keywords.get("params", DATA)
    for function in present(model):
        if calls.is_own_callable(function):
            calls.call(m, function, given, entered=Entered.INDIRECTLY)
    m.store(m.default_graph, outer)


def _op(m: Machine, name: str, last: str, arguments: Arguments) -> Node:
    if last == "add_n" and not nodes_in(arguments.all()):
        # The list is not followed, and the sum of one term is that term.
        arguments = Arguments([containers.get_item(m, DATA, DATA)])
    given = arguments.all()
    traits = tf_names.traits_of(name) | graph_state.control_flow_of(arguments)
    may_pass = last in tf_names.MAYBE_ITS_ARGUMENT and len(nodes_in(given[:1])) == 1
    if (may_pass or last in tf_names.SHARES_BUFFER) and any(map(_is_read, nodes_in(given[:1]))):
        traits |= Trait.READ
    if last in ("group", "tuple", "with_dependencies", "identity"):
        for node in nodes_in(given):
            traits |= node.traits & Trait.UPDATE
    if last in tf_names.GIVES_FLAG or (
        last.startswith(("placeholder", "constant", "cast")) and any(map(_is_boolean, given))
    ):
        traits |= Trait.FLAG
    if Trait.SIDE_BY_SIDE in traits:  # nothing is differentiable through a queue or a parser
        return m.node(Kind.UNKNOWN, traits=traits, label=last)
    is_layer = tf_names.makes_variables(name)
    if not is_layer:
        given += leaks.held_by_objects(given)
        if last in tf_names.NO_GRADIENT and Trait.OVERRIDE not in m.ambient | m.escaped:
            if m.used_in_body is not None:
                m.used_in_body.append((m.heap.tick(), nodes_in(given)))
            node = m.node(Kind.TENSOR, traits=traits)
            node.graph = next((other.graph for other in nodes_in(given)), node.graph)
            return node
        if last == "reshape":  # whatever the shape was computed from gets no gradient
            given = [arguments.get(0, "tensor", "x") or DATA]
        if last in tf_names.ONE_NEW_TENSOR:
            return m.node(Kind.TENSOR, given, traits, label=last)
        if last in tf_names.MAYBE_ITS_ARGUMENT:
            first = [arguments.get(0, "x", "value", "inputs", "image") or DATA]
            # A conversion always reads a variable, but a cast may hand it back.
            is_read = last == "convert_to_tensor"
            same = [n for n in nodes_in(first) if not (is_read and n.kind is Kind.VARIABLE)]
            return m.node(Kind.TENSOR, given, traits, same, last)
        if last in tf_names.SEVERAL_TENSORS:
            return m.node(Kind.LIST, given, traits, label=last)
    return _compound(m, name, last, arguments, traits)


def _is_boolean(value: Value) -> bool:
    if isinstance(value, Const):
        return isinstance(value.value, bool) or value.value == "bool"
    return isinstance(value, External) and value.name.endswith(("bool", "bool_"))


def _is_read(node: Node) -> bool:
    return variables.is_variable(node) or Trait.READ in node.traits


def _compound(m: Machine, name: str, last: str, arguments: Arguments, traits: Trait) -> Node:
    """A layer, a loss, an object, or anything else that may make many ops."""
    initialisers = [v for key, v in arguments.keywords.items() if key.endswith("_initializer")]
    calls.call_back(m, initialisers, [], Entered.INDIRECTLY)  # they are given only a shape
    given = [value for value in arguments.all() if value not in initialisers]
    objects = [node for node in nodes_in(given) if node.kind is Kind.OBJECT]
    for node in objects:
        traits |= opaque.lent(node)
    lengths = [*arguments.positional[4:], arguments.keywords.get("sequence_length", NONE)]
    if last.startswith("static_") and any(value != NONE for value in lengths):
        traits |= Trait.BRANCH
    if name.endswith(".losses.sparse_softmax_cross_entropy"):
        logits = nodes_in([arguments.get(1, "logits") or NONE])
        traits |= Trait.BRANCH if any(map(_has_unknown_rank, logits)) else NO_TRAITS
    if arguments.keywords.get("back_prop", Const(True)) != Const(True):
        traits |= Trait.NO_BACKPROP
    is_layer = tf_names.makes_variables(name)
    if is_layer:
        variables.note_layers(m, name, arguments)
        traits |= Trait.WEIGHTS | graph_state.branches_on_flag(given)
        if arguments.keywords.get("trainable", Const(True)) != Const(True):
            m.run.keywords_seen.add("frozen layer")
    if is_layer and "a training flag in an arg_scope" in m.run.keywords_seen:
        traits |= Trait.BRANCH
    if tf_names.takes_an_arg_scope(name):
        given += arg_scopes.for_layer(m, arguments)
    held = [leaf for leaf in leaves(given) if calls.is_own_callable(leaf)]
    held += [callback for node in objects for callback in node.callbacks]
    if tf_names.makes_an_object(name) and Trait.SYMBOLIC not in traits:
        node = m.node(Kind.OBJECT, given, traits, label=last)
        node.callbacks = tuple(held)
        keras_layers.note_made(m, node, name)
        if last == "Model":
            _absorb_layers(node)
        return node

    outer = m.ambient
    if Trait.QUIET_LOOP in traits or tf_names.caches_variables(name):
        m.ambient |= Trait.CACHED_BY_LOOP
    entered = Entered.LOOP_BODY if Trait.QUIET_LOOP in traits else Entered.INDIRECTLY
    start = m.heap.time
    returned = calls.call_back(m, held, given, entered)
    made = [variable for node in objects for variable in variables.implied(m, node)]
    if is_layer and not objects and "losses" not in name:
        made = variables.made_by_layer(m, [last])
    m.ambient = outer

    is_loss = ".losses." in name
    is_tensor = is_loss or (".layers." in name and not objects and Trait.SYMBOLIC not in traits)
    passes_through = not is_tensor or last in ("dropout", "flatten", "add_loss")
    same = [] if Trait.QUIET_LOOP in traits or not passes_through else [*given, *returned]
    same = [node for node in nodes_in(same) if node.kind is not Kind.OBJECT]
    inputs = [*calls.reachable_nodes(given), *returned, *made]
    node = m.node(Kind.TENSOR if is_tensor else Kind.UNKNOWN, inputs, traits, same, last)
    node.callbacks = tuple(held)
    keras_layers.note_made(m, node, name)
    if Trait.QUIET_LOOP in traits and any(cells.ignores_its_state(m, c, start) for c in held):
        m.run.rnns_with_idle_weights.append(node)
    if is_loss:
        key = arguments.get(1 if last == "add_loss" else None, "loss_collection")
        if last != "add_loss" and len(arguments.positional) > 3:
            key = DATA  # it may be among the positional arguments
        graph_state.collect(m, variables.collection_key(key) if key else "losses", node)
    if "activity_regularizer" in arguments.keywords or last == "apply_regularization":
        graph_state.collect(m, variables.REGULARIZATION, node)
    if is_layer and "outputs_collections" in m.run.keywords_seen:
        graph_state.collect(m, ANY_TEXT, node)
        if last in ("repeat", "stack"):  # each of their layers adds its own output
            inner = m.node(Kind.UNKNOWN, [node], Trait.INNER, label="outputs")
            graph_state.collect(m, ANY_TEXT, inner)
    if last in ("convert_collection_to_dict", "apply_regularization"):
        key_name = ANY_TEXT if last.startswith("convert") else "variables"
        node.may_be = node.inputs = nodes_in([*node.inputs, graph_state.collection(m, key_name)])
    return node


def _has_unknown_rank(node: Node) -> bool:
    """Whether its first operands lead back to a placeholder without a shape."""
    while node.inputs and node.inputs[0].time < node.time:
        if node.label == "reshape" or Trait.WEIGHTS in node.traits:
            return False
        node = node.inputs[0]
    at = node.at
    if not (isinstance(at, ast.Call) and syntax.text(at.func).endswith("placeholder")):
        return False
    return len(at.args) < 2 and all(keyword.arg != "shape" for keyword in at.keywords)


def _absorb_layers(model: Node) -> None:
    """A functional model runs its layers again on each call; the symbolic tensors play no part."""
    behind = ancestors(model.inputs)
    model.inputs = tuple(node for node in behind if node.kind is Kind.OBJECT)
    model.owned = tuple(node for node in behind if node.kind is Kind.VARIABLE and node.is_op)
    for node in behind:
        model.traits |= node.traits & (CONTROL_FLOW | Trait.UNSEEN | Trait.OVERRIDE)
