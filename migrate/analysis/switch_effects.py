"""What a program does that resource variables or v2 control flow would change."""

import re
from collections.abc import Iterable

from migrate.analysis import tf_names
from migrate.analysis.heap import UNSET, Value
from migrate.analysis.machine import Machine
from migrate.analysis.trace import Entered, Place, Reliance
from migrate.analysis.values import (
    DATA,
    NONE,
    Arguments,
    Class,
    Kind,
    Node,
    Trait,
    ancestors,
    candidates,
    nodes_in,
)

GLOBAL_STEP = "global_step"
_FEEDS = "feeds a variable"
_FETCHES = "fetches a variable in the run that updates it"
_OVERWRITES = "overwrites a variable that the backward pass reads"

_SNAPSHOTS = tf_names.MAYBE_ITS_ARGUMENT | {"value"}
_TAKES_A_REF = re.compile(r"training_ops\.(sparse_)?apply_|gen_state_ops\.|raw_ops\.(Sparse)?Apply")
_FEEDS_ITS_FIRST = re.compile(r"\.(test|gradient_checker)\.compute_gradient(_error)?$")
_FEEDS_ITS_VARIABLES = ("ScipyOptimizerInterface", "ExternalOptimizerInterface")
_FREEZES = re.compile(
    r"convert_variables_to_constants$|\.freeze_graph\w*$|Converter\.from_session$"
)
_SAVES = re.compile(r"\.(Saver|Supervisor|Scaffold|Monitored\w*Session)$")
_COPIES_A_GRAPH = re.compile(r"Estimator$|export_\w*meta_graph$|import_graph_def$|\.saved_model\.")
_COLLECTS = re.compile(r"\.summary\.(scalar|histogram|image|audio|text)$|layers.*\.batch_norm\w*$")
_REWIRES = re.compile(
    r"graph_editor.*\.(reroute_\w+|swap_\w+|connect|bypass|detach\w*)$"
    r"|\.quantize\..*create_(training|eval)_graph$"
)


def note_call(m: Machine, name: str, arguments: Arguments) -> None:
    """A call of TensorFlow's function of this name."""
    if _TAKES_A_REF.search(name):
        m.run.ref_semantics.append(("uses an op that takes only ref variables", m.place))
    if "graph_editor" in name or _REWIRES.search(name):
        m.run.ref_semantics.append(("edits its graph", m.place))
        m.run.v1_flow_semantics.append(("edits its graph", m.place))
    if _REWIRES.search(name):
        note_rewiring(m)
    if name.endswith("backend.function"):
        note_fed(m, [arguments.get(0, "inputs") or NONE])
    if _FEEDS_ITS_FIRST.search(name):
        note_fed(m, [arguments.get(0, "x") or NONE])
    if name.endswith(_FEEDS_ITS_VARIABLES):
        listed = _variables(nodes_in([arguments.get(1, "var_list") or NONE]))
        trained = listed or [node for node in m.run.variables if node.trainable is not False]
        rely(m, trained, "uses SciPy's optimiser, which feeds variables")
    if _SAVES.search(name):
        m.run.saved_graphs.add(arguments.keywords.get("graph", m.default_graph.value))
        m.run.saved_graphs.update(node.graph for node in nodes_in(arguments.all()))
    if _COPIES_A_GRAPH.search(name):
        m.run.saved_graphs.add(DATA)
    if _FREEZES.search(name):
        m.run.v1_flow_semantics.append(("freezes its graph", m.place))
    if _COLLECTS.search(name) and arguments.keywords.get("updates_collections") != NONE:
        note_collected(m, "summaries" if ".summary." in name else "update_ops")
    if name.endswith((".gather", ".embedding_lookup")) and in_body(m, Entered.LOOP_BODY):
        table = arguments.get(0, "params") or NONE
        if _variables(nodes_in([table])):
            m.run.lookups_in_loops.add(m.place.node)
    if name.endswith(".summary.merge_all"):
        note_collection_read(m, "summaries")
    if name.rpartition(".")[2] in ("create_train_op", "optimize_loss"):
        note_collection_read(m, "update_ops")


def note_rewiring(m: Machine) -> None:
    m.run.rewired.append((m.heap.tick(), m.place))


def in_body(m: Machine, *kinds: Entered) -> bool:
    return any(frame.entered in kinds for frame in m.frame.chain())


def note_collected(m: Machine, key: str) -> None:
    if in_body(m, Entered.BRANCH):
        m.run.collected_in_branches.setdefault(key, m.place)


def note_collection_read(m: Machine, key: str) -> None:
    """A v2 branch is a graph of its own, whose ops cannot be used outside it."""
    if place := m.run.collected_in_branches.get(key):
        m.run.v1_flow_semantics.append(("collects an op that a branch makes", place))


def note_object(m: Machine, cls: Class) -> None:
    """An optimiser has one pair of methods for ref variables, and another for resources."""
    bases = (base for ancestor in cls.lineage for base in ancestor.outside_bases)
    if any(getattr(base, "name", "").endswith(_FEEDS_ITS_VARIABLES) for base in bases):
        m.run.ref_semantics.append((f"uses `{cls.node.name}`, which feeds variables", m.place))
    for method in ("_apply_dense", "_apply_sparse"):
        for ancestor in cls.lineage:
            if ancestor.scope.get(f"_resource{method}") is not UNSET:
                break
            if ancestor.scope.get(method) is not UNSET:
                what = f"uses `{cls.node.name}`, which has {method} and no _resource{method}"
                m.run.ref_semantics.append((what, m.place))
                return


def is_snapshot(node: Node) -> bool:
    """Whether it is the one tensor through which all ops read a ref variable."""
    return Trait.READ in node.traits and node.label in _SNAPSHOTS


def rely(m: Machine, nodes: Iterable[Node], what: str, place: Place | None = None) -> None:
    """The program does something that works only while these variables are refs."""
    m.run.relied_on += [Reliance(v, what, place or m.place) for v in _variables(nodes)]


def note_used_as_tensor(m: Machine, nodes: Iterable[Node], how: str) -> None:
    """Assigning to a ref variable gives a tensor, and to a resource a kind of variable."""
    for node in (n for given in nodes for n in candidates(given) if Trait.ASSIGNED in n.traits):
        rely(m, node.inputs, f"{how} the result of an assignment")


def note_fed(m: Machine, keys: Iterable[Value]) -> None:
    for key in (node for found in nodes_in(keys) for node in candidates(found)):
        rely(m, key.inputs if is_snapshot(key) else [key], _FEEDS)
        note_used_as_tensor(m, [key], "feeds")


def note_fetched(m: Machine, fetched: list[Node]) -> None:
    """A ref variable is fetched as the run leaves it, and a resource perhaps as it was before."""
    updates = [node for node in fetched if Trait.UPDATE in node.traits]
    others = (n for node in fetched if Trait.UPDATE not in node.traits for n in candidates(node))
    shown = (n for node in others for n in (node.inputs if Trait.READ in node.traits else [node]))
    updated = _updated_by(updates)
    for variable in _variables(shown) if updates else ():
        is_updated = (n is variable or n.label == variable.label == GLOBAL_STEP for n in updated)
        if variable.trainable is not False or any(is_updated):
            rely(m, [variable], _FETCHES)


def note_initial_value(m: Machine, value: Value) -> None:
    """TensorFlow initialises a ref variable before one that starts from it, but not a resource."""
    rely(m, ancestors(nodes_in([value])), "initialises a variable from another")


def note_differentiated(m: Machine, targets: Iterable[Node]) -> None:
    """A backward pass that waits for an update sees a ref variable's new value, even in old ops."""
    if m.after_update is None or m.step is None:
        return
    around = set(m.step.chain())
    updates = [node for step, nodes in m.run.awaited_updates if step in around for node in nodes]
    is_step = any(n.kind is Kind.OBJECT and Trait.UPDATE in n.traits for n in ancestors(updates))
    assigned = _updated_by(updates)
    older = (node for node in ancestors(targets) if node.time < m.after_update)
    read = _variables(given for node in older for given in node.inputs)
    changed = [v for v in read if v in assigned or (is_step and v.trainable is not False)]
    rely(m, changed, _OVERWRITES)


def note_awaited(m: Machine, updates: list[Node]) -> None:
    m.run.awaited_updates.append((m.step, updates))
    for variable in _updated_by(updates):
        if not variable.trainable:
            m.run.awaited.append((m.heap.tick(), Reliance(variable, _OVERWRITES, m.place)))


def _variables(nodes: Iterable[Node]) -> list[Node]:
    return [n for node in nodes for n in candidates(node) if n.kind is Kind.VARIABLE]


def _updated_by(updates: Iterable[Node]) -> list[Node]:
    """The variables that these ops, or the groups that they are, assign to by name."""
    pending = list(dict.fromkeys(updates))
    seen, found = set(pending), []
    for node in pending:
        if Trait.ASSIGNED in node.traits or (node.kind is Kind.OBJECT and node.is_op):
            found += _variables(node.inputs)
        else:
            fresh = [n for n in node.inputs if Trait.UPDATE in n.traits and n not in seen]
            seen.update(fresh)
            pending += fresh
    return found
