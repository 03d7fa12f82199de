"""What else stands between a migrated file and Keras 3."""

import ast
from collections.abc import Collection, Iterator
from functools import lru_cache

from migrate.analysis import tf_names
from migrate.analysis.project import Source
from migrate.analysis.reach import spelling
from migrate.analysis.trace import Place
from migrate.analysis.values import nodes_in
from migrate.plan.records import Code, Finding, Replace
from migrate.symbolic import dominance
from migrate.symbolic.facts import Facts, Sort
from migrate.symbolic.liveness import Liveness
from migrate.symbolic.spelling import Spelling, plural_end
from migrate.symbolic.units import Unit, arguments_of

IN_KERAS_3 = {
    *("backend", "clear_session", "epsilon", "floatx", "get_uid", "image_data_format"),
    *("is_keras_tensor", "set_epsilon", "set_floatx", "set_image_data_format"),
}
"""All that `keras.backend` still has. `tf.keras.backend` has kept most of the rest."""

NOT_IN_TF_KERAS = {
    *("function", "get_session", "identity", "image_dim_ordering", "in_test_phase"),
    *("in_train_phase", "is_placeholder", "learning_phase", "learning_phase_scope", "logsumexp"),
    *("manual_variable_initialization", "normalize_batch_in_training", "placeholder"),
    *("print_tensor", "reset_uids", "set_image_dim_ordering", "set_learning_phase"),
    *("set_session", "slice", "local_conv1d", "local_conv2d", "random_binomial"),
}


def missing_calls(
    facts: Facts, sources: Collection[Source], gone: set[ast.AST]
) -> Iterator[Finding]:
    first: dict[str, Place] = {}
    ordered = sorted(sources, key=lambda source: source.path)
    written = {place: name for source in ordered for place, name in _backend_calls(source)}
    imported = [
        (Place(source, node), f"{node.module}.{alias.name}")
        for source in ordered
        for node in source.document.tree.body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.name in ("gradients", "function")
    ]
    for place, name in (*imported, *(written | facts.backend_calls).items()):
        if "keras.backend." not in name and place not in facts.backend_calls:
            continue
        last = name.rpartition(".")[2]
        is_missing = (
            last not in IN_KERAS_3 if name.startswith("keras.") else last in NOT_IN_TF_KERAS
        )
        if is_missing and place.source in sources and place.node not in gone:
            first.setdefault(last, place)
    if first:
        message = f"Keras 3 lacks these backend calls: {', '.join(sorted(first))}"
        yield Finding("RT330", message, next(iter(first.values())))


@lru_cache(maxsize=8)  # a file's sites come in a row
def _backend_calls(source: Source) -> list[tuple[Place, str]]:
    calls = [node for node in source.index.parent if isinstance(node, ast.Call)]
    calls.sort(key=lambda call: (call.lineno, call.col_offset))
    names = (tf_names.canonical(spelling(source, call.func) or "") for call in calls)
    named = zip(calls, names, strict=True)
    return [(Place(source, call), name) for call, name in named if "keras.backend." in name]


def edits(facts: Facts, liveness: Liveness, unit: Unit, own: Spelling) -> Iterator[Replace]:
    """The changes to lines that stay, without which a function would not be reached on Keras 3."""
    if unit.feeds and unit.sink:
        yield from _renamed_ends(facts, liveness, unit)
        yield from () if unit.supplies else _spare_placeholders(facts, liveness, unit, own)


def _renamed_ends(facts: Facts, liveness: Liveness, unit: Unit) -> Iterator[Replace]:
    """Keras 3 has no `.input` or `.output` on a Sequential, nor `.input` on an input layer."""
    used = {*unit.slice.root_nodes, *(f.node for f in (unit.feeds.items if unit.feeds else ()))}
    index = unit.place.source.index
    for end, is_renamed in facts.renamed_ends.items():
        reads = facts.reads_of[end] if is_renamed else []
        around = (n for n in index.ancestors(end) if not isinstance(n, (ast.Tuple, ast.List)))
        is_named = end in index.parent and isinstance(next(around), ast.Assign)
        is_used = any(used.intersection(r.nodes) and not liveness.is_moved(r) for r in reads)
        if is_named and is_used and isinstance(end, ast.Attribute):
            yield Replace(end, (ast.unparse(plural_end(end)),))


def _spare_placeholders(
    facts: Facts, liveness: Liveness, unit: Unit, own: Spelling
) -> Iterator[Replace]:
    """A placeholder that is left to give only its shape and type becomes a TensorSpec."""
    source, sinks = unit.place.source, {other.call for other in liveness.units if other.feeds}
    for feed in unit.feeds.items if unit.feeds else ():
        call, step = feed.node.at, feed.node.step
        if (
            feed.sort is not Sort.PLACEHOLDER
            or not feed.node.is_op
            or feed.node.source is not source
        ):
            continue
        if not (step and isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
            continue
        made = set(nodes_in(read.value for read in facts.reads_of[call]))
        readers = (r for r in facts.reads if r.key and made.intersection(r.nodes))
        if not all(
            liveness.is_moved(read)
            or not sinks.isdisjoint(read.frame.source.index.ancestors(read.node))
            for read in readers
        ):
            continue
        targets = map(dominance.path_of, dominance.stored_by(step.statement))
        keys = ((step.within.environment.scope, path.rpartition(".")[2]) for path in targets)
        if any(any(liveness.unseen_readers(key, source, step.statement)) for key in keys):
            continue
        is_backend = "backend" in facts.made_by.get(feed.node, "")
        names = (
            ("shape", "ndim", "dtype", "sparse", "name")
            if is_backend
            else ("dtype", "shape", "name")
        )
        given = arguments_of(call, (*names, "ragged"), Place(source, call))
        if not given.keys().isdisjoint(("sparse", "ragged")):
            continue
        shape: Code = ("[None] * ", given["ndim"]) if "ndim" in given else ("None",)
        shape = (given["shape"],) if "shape" in given else shape
        dtype: Code = (given["dtype"],) if "dtype" in given else (call.func.value, ".floatx()")
        yield Replace(call, (f"{own.tensorflow(step)}.TensorSpec(", *shape, ", ", *dtype, ")"))
