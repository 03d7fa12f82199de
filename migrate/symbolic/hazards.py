"""What would make a second call of the model give other numbers."""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache

from migrate.analysis import syntax
from migrate.analysis.graph_state import differ
from migrate.analysis.trace import Entered, Frame, GradientCall, Place, Run
from migrate.analysis.values import (
    Function,
    Kind,
    Trait,
    nodes_in,
    present,
)
from migrate.plan import keras_layers
from migrate.plan.flow import place_of
from migrate.plan.records import Finding, Refusal
from migrate.symbolic import layers, moving, overrides, settings
from migrate.symbolic.contents import (
    STATISTICS,
    STOCHASTIC,
    is_always_training,
    is_phase_set,
    is_unseen_model,
    may_branch,
)
from migrate.symbolic.facts import ROOT, SYMBOLIC, Act, Facts, Key, Sort, during, items_at
from migrate.symbolic.units import Unit

_NAMES_FUNCTIONS = re.compile(rb"get_custom_objects|custom_object_scope|CustomObjectScope")
_CONTROL_FLOW = re.compile(rb"\b(map_fn|while_loop|scan|fold[lr]|cond|switch)\(")


def is_in_layer_or_loss(facts: Facts, call: GradientCall, is_evaluated: bool) -> bool:
    """Whether the gradient is part of a Keras loss or layer."""
    for frame in call.frame.chain():
        node = frame.function.node if frame.function else None
        names = {arg.arg for arg in syntax.parameters(node)} if node else set()
        is_called_back = frame.entered is not Entered.DIRECTLY
        is_loss = {"y_true", "y_pred"} <= names and (is_called_back or not is_evaluated)
        if is_loss or (is_called_back and getattr(node, "name", "") == "call"):
            return True
    return facts.is_in_layer(call.time)


def check(facts: Facts, unit: Unit) -> None:
    """Raise the first obstacle, and note the assumptions."""
    found = unit.slice
    finals = (facts.reads_of[part.node] for part in found.finals)
    wanted = [n for reads in finals for r in reads if found.part_at(r.time) for n in r.nodes]
    unit.wanted = [*found.root_nodes, *wanted]
    unit.behind = facts.behind(unit.wanted)
    slices = [found, unit.supplier.slice] if unit.supplier else [found]
    unit.override = overrides.find(facts, unit)
    _check_model(facts, unit)
    moving.check(facts, unit)
    layers.check(facts, unit)
    computed = facts.behind(wanted, Sort.DERIVED)
    for node in computed:
        is_computed = node.is_op and Sort.DERIVED in facts.sort(node)
        runs_again = any(own.part_at(node.time) for own in slices)
        runs_again |= bool(node.step and found.steady & {s.statement for s in node.step.chain()})
        if is_computed and not runs_again and node.gradient not in unit.gradients:
            message = "a tensor on the way is computed where it cannot be run again"
            raise Refusal("RT233", message, place_of(node))
        if is_computed and node.traits & (Trait.UNRECORDED | Trait.BY_NAME | Trait.LAZY):
            raise Refusal(
                "RT202", "an op on the path is made where no tape records", place_of(node)
            )
        minds_phase = re.search(r"in_t\w+_phase", facts.made_by.get(node, ""))
        if is_computed and minds_phase and unit.feeds and unit.feeds.has_phase:
            raise Refusal("RT233", "the loss depends on the learning phase", place_of(node))
    for call in unit.gradients:
        _check_gradient(facts, call)
    unit.assumptions += _assumptions(facts, unit)
    if unit.is_in_graph:
        unit.assumptions += _shared_graph(facts, unit)


def _check_model(facts: Facts, unit: Unit) -> None:
    anchor, run = unit.slice.anchor, unit.gradients[0].run
    for node in unit.behind:
        if facts.sorts.get(node, Sort.DERIVED) in ROOT and differ(node.graph, anchor.graph):
            raise Refusal("RT233", "the model is in another graph", place_of(node))
    if run.patched:
        raise Refusal("RT216", "the program replaces the gradient function", run.patched)
    for setting in () if is_always_training(facts, unit) else facts.phase_settings[run]:
        if setting.phase != 0:
            message = "the learning phase may differ from the one that the model was built in"
            raise Refusal("RT232", message, setting.place)
    if unit.feeds and unit.feeds.has_phase and is_phase_set(facts, unit):
        raise Refusal("RT232", "the learning phase is fed, and set for the whole program too")
    settings.check(facts, unit)
    for key, since, place in _captured(facts, unit):
        is_tensor = facts.sort(key[0].get(key[1], since), since) & SYMBOLIC
        if is_tensor or during(facts.writes_of[key], since, anchor.start):
            what = "is a symbolic tensor" if is_tensor else "changes afterwards"
            raise Refusal("RT232", f"a layer's code reads `{key[1]}`, which {what}", place)


def _captured(facts: Facts, unit: Unit) -> Iterator[tuple[Key, int, Place]]:
    """What the code of the model's layers takes from outside, and when it did."""
    for node in unit.behind:
        if unit.slice.part_at(node.time):
            continue
        start, end = facts.layer_calls.get(node, (0, 0))
        written = during(facts.writes, start, end)
        # What build() computes is computed once, and a second call would find it ready.
        own = {w.key for w in written if not _builds(w.frame)}
        for read in during(facts.reads, start, end):
            is_outer = read.key and read.key[0].born < start and read.key not in own
            if read.key and is_outer and not _builds(read.frame):
                yield read.key, read.time, read.place
        for key in (key for key in own if key[0].born < start):
            for read in (r for r in facts.reads_of[key] if r.time > end):
                if (
                    not facts.is_in_layer(read.time)
                    and facts.sort(read.value, read.time) & SYMBOLIC
                ):
                    message = f"a layer's code sets `{key[1]}`, and a second call would replace it"
                    raise Refusal("RT232", message, read.place)
        for effect in during(facts.effects, start, end):
            if effect.act is Act.EFFECT:
                raise Refusal("RT232", f"a layer's code {effect.act.value}", effect.place)
        for function in node.callbacks if node.kind is Kind.OBJECT else ():
            if isinstance(function, Function):
                local = syntax.bindings(function.node).local
                # A default value is computed once, when the function is made.
                defaults = set(ast.walk(function.node.args))
                for name in (n for n in ast.walk(function.node) if n not in defaults):
                    if isinstance(name, ast.Name) and name.id not in local:
                        key = function.closure.scope_of(name.id), name.id
                        yield key, node.time, Place(function.closure.source, name)


def _builds(frame: Frame) -> bool:
    return frame.function is not None and getattr(frame.function.node, "name", "") == "build"


def _check_gradient(facts: Facts, call: GradientCall) -> None:
    if call.name == "hessians":
        raise Refusal("RT233", "it is a Hessian of symbolic Keras tensors", call.place)
    if not call.is_direct:
        raise Refusal("RT216", "the function that is called here is only known at run time")
    if not any(facts.sort(node) & SYMBOLIC for node in call.targets):
        raise Refusal("RT204", "the target is not built where retape can see it", call.place)


def _assumptions(facts: Facts, unit: Unit) -> Iterator[Finding]:
    for node in unit.behind:
        if is_unseen_model(facts, node):
            message = f"assumes that a second call of `{node.label}` builds the same ops as before"
            yield Finding("RT130", message)
    if not unit.override:
        yield from keras_layers.of_custom_objects(unit.gradients[0].run)
    if _may_name_a_loop(unit.gradients[0].run) and not may_branch(facts, unit):
        yield Finding("RT103", "assumes that no custom object of Keras makes a loop or a branch")
    for read in unit.slice.outside_values[:1]:
        message = f"assumes that `{ast.unparse(read.node)}` brings in no symbolic tensor of its own"
        yield Finding("RT130", message, read.place)
    start, end = unit.slice.parts[0].start, unit.slice.anchor.start
    for time, place in unit.gradients[0].run.unseen_code:
        if start < time < end:
            yield Finding(
                "RT130", "assumes that the code run here changes no value on the way", place
            )


@lru_cache(maxsize=8)  # the units of one run come in a row
def _may_name_a_loop(run: Run) -> bool:
    text = b"".join(source.raw for source in run.sources)
    return bool(_NAMES_FUNCTIONS.search(text) and _CONTROL_FLOW.search(text))


def _shared_graph(facts: Facts, unit: Unit) -> Iterator[Finding]:
    """In a graph unit the old forward pass stays, beside the new one on the same inputs."""
    run = unit.gradients[0].run
    makers = facts.makers(unit.behind)
    dropout = "assumes that no run fetches the gradient and the output with dropout on"
    if unit.slice.roots and is_always_training(facts, unit) and re.search(STOCHASTIC, makers):
        yield Finding("RT132", dropout, facts.phase_settings[run][0].place)
    for sink in facts.sinks if unit.slice.roots else ():
        if sink.run is not run:
            continue
        place = Place(sink.step.frame.source, sink.call)
        tables = filter(None, (items_at(box, sink.time) for box in present(sink.inputs)))
        fed = [key for items in tables for key in items.keys] if sink.is_session else [sink.inputs]
        for node in nodes_in(fed, sink.time):
            sort = facts.sort(node)
            if sort & (Sort.LAYER | Sort.HIDDEN) or (Sort.DERIVED in sort and node in unit.behind):
                raise Refusal("RT232", "a tensor inside the model is fed", place)
            if Sort.PHASE in sort and re.search(STOCHASTIC, makers):
                yield Finding("RT132", dropout, place)
    if unit.slice.roots and re.search(r"(tensorflow\S*\.|tf_)keras", makers):
        has_penalty = b"activity_regularizer" in b"".join(source.raw for source in run.sources)
        if has_penalty or re.search(STATISTICS, makers):
            message = "assumes that fit() does not meet the second call's updates and penalties"
            yield Finding("RT132", message)
