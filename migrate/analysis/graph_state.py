"""Graphs, Sessions and collections: TF1's state that no argument carries."""

import ast
import re

from migrate.analysis import switch_effects, syntax, variables
from migrate.analysis.heap import Value
from migrate.analysis.machine import Machine, samples
from migrate.analysis.trace import Collected, Run
from migrate.analysis.values import (
    ANY_TEXT,
    DATA,
    NO_TRAITS,
    NONE,
    Arguments,
    Box,
    Context,
    Graph,
    Kind,
    Node,
    Session,
    Trait,
    leaves,
    nodes_in,
    present,
    text_of,
)

_LOOK_UPS = {
    *("get_tensor_by_name", "get_operation_by_name", "as_graph_element", "get_operations"),
}
_NUMBERED = re.compile(r"_\d+$")
_FLAGS = ("training", "is_training", "normalizer_params")


def differ(one: Value, other: Value) -> bool:
    """Whether two graphs are known not to be the same."""
    return isinstance(one, Graph) and isinstance(other, Graph) and one is not other


def _entries(m: Machine, key: str) -> list[Collected]:
    graph = m.default_graph.value
    return [
        entry
        for entry in m.run.collected
        if (entry.key == key or ANY_TEXT in entry.key + key) and not differ(entry.graph, graph)
    ]


def collection(m: Machine, key: str) -> Box:
    graph = m.default_graph.value
    switch_effects.note_collection_read(m, key)
    found: list[Value] = []
    for entry in _entries(m, key):
        is_list = entry.is_reference and isinstance(entry.value, Box)
        found += leaves([entry.value]) if is_list else [entry.value]
    if key.endswith("variables") or ANY_TEXT in key:
        made = [node for node in m.run.variables if not differ(node.graph, graph)]
        if key == variables.TRAINABLE:
            made = [variables.as_trainable(m, n) for n in made if n.trainable is not False]
        found += made
    if m.run.has_unknown_inputs and not key.endswith("variables"):
        found.append(m.foreign(f"the collection {key.replace(ANY_TEXT, '...')!r}"))
    return m.box(list, samples(found))


def collect(m: Machine, key: str, value: Value) -> None:
    for entry in _entries(m, key) if m.run.has_collection_references else ():
        if entry.is_reference and isinstance(entry.value, Box):
            m.store(entry.value.slot, samples([*entry.value.items.values, value]))
    m.run.collected.append(Collected(key, m.default_graph.value, value))


def control_flow_of(arguments: Arguments) -> Trait:
    """Layers branch in the graph when their training flag is a tensor."""
    flags = [arguments.keywords[name] for name in _FLAGS if name in arguments.keywords]
    return Trait.BRANCH if nodes_in(flags) else NO_TRAITS


def branches_on_flag(given: list[Value]) -> Trait:
    return Trait.BRANCH if any(Trait.FLAG in node.traits for node in nodes_in(given)) else NO_TRAITS


def call_method(m: Machine, graph: Value, name: str, arguments: Arguments) -> Value | None:
    """A method of a graph or a Session, or the function of the same name. None if it is neither."""
    first = arguments.get(0, "name", "key", "names") or NONE
    if name == "as_default":
        return Context(graph=graph)
    if name in ("gradient_override_map", "_override_gradient_function"):
        if not _opens_with_block(m):
            m.escaped |= Trait.OVERRIDE
            m.run.keywords_seen.add("escaped override")
        return Context(Trait.OVERRIDE)
    if name == "control_dependencies":
        updates = [node for node in nodes_in(arguments.all()) if Trait.UPDATE in node.traits]
        switch_effects.note_awaited(m, updates)
        return Context(after_update=bool(updates))
    if name in _LOOK_UPS:
        _note_names(m, first, graph)
        return m.node(Kind.UNKNOWN, traits=Trait.BY_NAME)
    if name == "create_op":
        return m.node(Kind.UNKNOWN, arguments.all(), Trait.UNRECORDED, label=name)
    if name in ("add_to_collection", "add_to_collections"):
        for key in leaves([first]):
            switch_effects.note_collected(m, variables.collection_key(key))
            collect(m, variables.collection_key(key), arguments.get(1, "value") or DATA)
        return NONE
    if name in ("get_collection", "get_collection_ref"):
        keys = [variables.collection_key(key) for key in present(first)]
        only = keys[0] if len(keys) == 1 else ANY_TEXT
        found = collection(m, only)
        if name.endswith("_ref"):  # what is appended to it later is in the collection too
            m.run.collected.append(Collected(only, m.default_graph.value, found, True))
            m.run.has_collection_references = True
        return found
    if name == "run" and (isinstance(graph, Session) or _looks_like_session(m, arguments)):
        return run_session(m, arguments)
    if name in ("make_callable", "partial_run_setup"):  # they list the keys of later feeds
        fed = arguments.get(1, "feed_list", "feeds") or NONE
        _note_run(m, arguments.get(0, "fetches") or NONE, [fed])
    return None


def _opens_with_block(m: Machine) -> bool:
    statement = m.step.statement if m.step else None
    return isinstance(statement, ast.With) and any(i.context_expr is m.at for i in statement.items)


def _looks_like_session(m: Machine, arguments: Arguments) -> bool:
    receiver = syntax.text(m.at.func) if isinstance(m.at, ast.Call) else ""
    return "feed_dict" in arguments.keywords or "sess" in receiver.lower()


def run_session(m: Machine, arguments: Arguments) -> Value:
    """Note what would change if the variables became resources or the ops got other names."""
    m.run.session_runs.append(m.heap.tick())
    fetches = arguments.get(0, "fetches") or NONE
    feeds = present(arguments.get(1, "feed_dict") or NONE)
    fed = [key for feed in feeds if isinstance(feed, Box) for key in feed.items.keys]
    _note_run(m, fetches, fed)
    return DATA


def _note_run(m: Machine, fetches: Value, fed: list[Value]) -> None:
    switch_effects.note_fed(m, fed)
    for name in leaves([fetches, *fed], keys=False):
        _note_names(m, name, DATA)
    fetched = [leaf for leaf in leaves([fetches], keys=False) if isinstance(leaf, Node)]
    switch_effects.note_fetched(m, fetched)


def _note_names(m: Machine, value: Value, graph: Value) -> None:
    for name in map(text_of, present(value)):
        if name == ANY_TEXT:
            continue
        m.run.looked_up.append((name, m.place))
        named = variables_named(name, m.run, graph)
        switch_effects.rely(m, named, "fetches a variable by its name")


def variables_named(name: str, run: Run, graph: Value) -> list[Node]:
    """The variables that a tensor's name may stand for in a graph, which may import a saved one."""
    op, colon, _ = name.replace("/read:", ":").rpartition("/")[2].partition(":")
    op = _NUMBERED.sub("", op)
    graphs = [graph, *run.saved_graphs]
    updates = {_NUMBERED.sub("", label) for label in run.named_updates}
    is_any = ANY_TEXT in op or op in updates or op.startswith(("Assign", "Scatter"))
    is_any |= variables.LAYER_VARIABLE.match(op) is not None
    return [
        variable
        for variable in (run.variables if colon else ())
        if is_any or _may_be_called(variable, op)
        if not all(differ(other, variable.graph) for other in graphs)
    ]


def _may_be_called(variable: Node, name: str) -> bool:
    parts = _NUMBERED.sub("", variable.label).split(ANY_TEXT)
    if not parts[1:]:
        return parts[0] == name
    return any(parts) and all(part.rstrip("_") in name for part in parts)
