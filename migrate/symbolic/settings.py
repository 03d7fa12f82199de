"""Settings of layers that change after the old graph took them in. A second call sees the new."""

from migrate.analysis.values import Const, Kind, Node, is_data, leaves, present
from migrate.plan.flow import place_of
from migrate.plan.records import Finding, Refusal
from migrate.symbolic.changes import has_changed_box
from migrate.symbolic.contents import STATISTICS, is_always_training, may_hold, package_of
from migrate.symbolic.facts import LATEST, Facts, Sort, candidates_in, during
from migrate.symbolic.units import Unit


def check(facts: Facts, unit: Unit) -> None:
    now = unit.slice.anchor.start
    for node, time, place in facts.alterations:
        if time < now and _is_part_of(facts, node, unit, time):
            message = "a layer is altered after it was built, which a second call would notice"
            raise Refusal("RT232", message, place)
    for node, time, place in facts.freezings:
        if time >= now or not _is_part_of(facts, node, unit, time):
            continue
        listed = (n for n in unit.behind if "trainable" in facts.weights.get(n, ""))
        if any(n.time < time and unit.slice.part_at(n.time) for n in listed):
            raise Refusal("RT232", "this changes which weights were listed as trainable", place)
        if _was_called(facts, node, time) and _may_train_statistics(facts, unit):
            message = "assumes phase 0: frozen since, batch normalisation would now ignore phase 1"
            unit.assumptions.append(Finding("RT132", message, place))
    for layer in unit.behind:
        _check_arguments(facts, layer, now)
    _check_globals(facts, unit)
    _check_ends(facts, unit)
    for node in (node for node in facts.folded if node in unit.behind):
        message = "Keras keeps an operand of this op as a constant, for a second call"
        raise Refusal("RT232", message, place_of(node))


def _check_globals(facts: Facts, unit: Unit) -> None:
    ops = (n for n in unit.behind if n.is_op and facts.sort(n) & (Sort.LAYER | Sort.DERIVED))
    now = unit.slice.anchor.start
    first = min((n.time for n in (*ops, *(facts.models.keys() & unit.behind))), default=now)
    for run, time, place in facts.global_settings:
        if run is unit.gradients[0].run and first < time < now:
            raise Refusal("RT232", "Keras is set up differently from here on", place)


def _check_ends(facts: Facts, unit: Unit) -> None:
    """A read such as `model.output` moves down to the anchor, and has to mean the same there."""
    found, now = unit.slice, unit.slice.anchor.start
    for node in (n for n in unit.behind if n.is_op and found.part_at(n.time)):
        if facts.sort(node) is not Sort.LAYER or node in facts.applied or not node.inputs:
            continue
        holders = dict(facts.holders(node.inputs[0]))
        for model, time, place in facts.resizings:
            if model in holders and node.time < time < now:
                raise Refusal("RT233", "the model's layers change after they are read", place)
        is_old = package_of(facts, unit) == "keras"  # where `.output` raises after a second call
        for result, (callee, _) in facts.applied.items():
            if node.time < result.time < now and not found.part_at(result.time):
                is_same = any(holders.get(layer) == 0 for layer in candidates_in(callee))
                if node.label == LATEST or (is_old and is_same):
                    message = "a layer is called again after its output is read"
                    raise Refusal("RT233", message, place_of(result))


def _is_part_of(facts: Facts, holder: Node, unit: Unit, time: int) -> bool:
    """A model that is put together from another's tensors shares its layers. A clone does not."""
    clones = {
        node
        for node, model in facts.models.items()
        if model.maker.endswith("clone_model") and len(facts.arguments[node].all()) == 1
        if time < node.time
    }
    used = facts.behind(unit.wanted, stops=clones) if clones else unit.behind
    if holder in used or holder not in facts.models:
        return holder in used
    whole = {n for n, m in facts.models.items() if not m.maker.endswith((".Model", "Sequential"))}
    shared = facts.behind([holder], stops=whole).keys() & used.keys()
    return any(node in facts.models or ".layers." in facts.made_by.get(node, "") for node in shared)


def _was_called(facts: Facts, holder: Node, time: int) -> bool:
    if holder.kind is not Kind.OBJECT or holder in facts.models:
        return True
    earlier = (callee for node, (callee, _) in facts.applied.items() if node.time < time)
    held = (facts.links[model] for model in facts.models if model.time < time)
    return holder in leaves([*earlier, *(node for nodes in held for node in nodes)])


def _may_train_statistics(facts: Facts, unit: Unit) -> bool:
    if not may_hold(facts, unit, STATISTICS):
        return False
    if not facts.calls_in_training.isdisjoint(unit.behind) or is_always_training(facts, unit):
        return True
    if not (unit.sink and unit.feeds and unit.feeds.has_phase):
        return False
    if unit.sink.is_session:
        return getattr(unit.fed_values[-1], "value", 1) != 0
    lists = unit.sink.fed
    position = 0 if unit.feeds.phase_leads else -1
    return not lists or not all(
        items and items.exact and items.values and items.values[position] == Const(0)
        for items in lists
    )


def _check_arguments(facts: Facts, layer: Node, now: int) -> None:
    """A Lambda, or a layer of the program's own, may keep an array that it was made with."""
    maker = facts.made_by.get(layer, "Layer")
    if layer.kind is not Kind.OBJECT or not maker.endswith(("Lambda", "Layer")):
        return
    made = layer.step
    for read in during(facts.reads, made.start, made.end) if made else ():
        if not read.key or not all(map(is_data, leaves(present(read.value), read.time))):
            continue
        writes = during(facts.writes_of[read.key], read.time, now)
        if any(not w.rebinds for w in writes) or has_changed_box(read, read.time, now):
            message = f"a layer is made with `{read.key[1]}`, which changes afterwards"
            raise Refusal("RT232", message, read.place)
