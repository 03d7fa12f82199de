"""What a unit's model may hold, and what old versions of Keras and TensorFlow make of that."""

import re
from collections.abc import Iterator

from migrate.analysis import tf_names
from migrate.analysis.project import Project
from migrate.analysis.trace import Switch
from migrate.analysis.values import ANY_TEXT, Kind, Node, Trait
from migrate.plan.flow import place_of, traits_of
from migrate.plan.records import Finding, Refusal
from migrate.plan.runtime import last_setting, may_be_tf1
from migrate.symbolic.facts import INERT, Facts, Sort
from migrate.symbolic.units import Unit

_PACKAGE = re.compile(r".*?keras\b")
LOADED = rf"load_model|model_from|from_config|layers\.deserialize|{ANY_TEXT}"
"""What makes layers that are not in sight."""
_MAY_HOLD_ANY = rf"applications\.(?!(\w+\.)?VGG)\w*\.?[A-Z]|{LOADED}"
STATISTICS = f"BatchNormalization|{_MAY_HOLD_ANY}"
STOCHASTIC = rf"Dropout|Noise|layers\.\S*Random[A-Z]|{_MAY_HOLD_ANY}"
_SLICES_WEIGHTS = r"\.(Conv|CuDNN)?(LSTM|GRU)"


def package_of(facts: Facts, unit: Unit) -> str:
    """The Keras that the model is made with."""
    names = [facts.made_by[n] for n in unit.behind if n in facts.models and n in facts.made_by]
    names += [tf_names.canonical(unit.sink.function)] if unit.sink else []
    names += [
        name for place, name in facts.backend_calls.items() if place.source is unit.place.source
    ]
    return next((m[0] for m in map(_PACKAGE.match, names) if m), "tensorflow.keras")


def is_unseen_model(facts: Facts, node: Node) -> bool:
    is_model = node in facts.models or any(node in holders for holders in facts.parts.values())
    return Sort.FOREIGN in facts.sort(node) and is_model


def may_hold(facts: Facts, unit: Unit, layers: str) -> bool:
    """Whether a layer that the pattern names may be in the model."""
    is_unseen = any(
        Sort.FOREIGN in facts.sorts.get(node, INERT) or is_unseen_model(facts, node)
        for node in unit.behind
    )
    return is_unseen or re.search(layers, facts.makers(unit.behind)) is not None


def _minds_phase(facts: Facts, unit: Unit) -> bool:
    is_fed = unit.feeds and unit.feeds.has_phase
    return may_hold(facts, unit, f"{STATISTICS}|{STOCHASTIC}" if is_fed else STATISTICS)


def _phase_set_since(facts: Facts, unit: Unit) -> int | None:
    """When a statement that every way to the unit passes has set the phase, for good."""
    anchor, run = unit.slice.anchor, unit.gradients[0].run
    cleared = max((time for time in facts.clearings[run] if time < anchor.start), default=-1)
    passed = {step.within for step in anchor.chain()}
    certain = (s.time for s in facts.phase_settings[run] if s.step and s.step.within in passed)
    return next((time for time in certain if cleared < time < anchor.start), None)


def is_phase_set(facts: Facts, unit: Unit) -> bool:
    return _phase_set_since(facts, unit) is not None


def is_always_training(facts: Facts, unit: Unit) -> bool:
    """Whether the phase is set to 1 before the first layer is made, and never to anything else."""
    since = _phase_set_since(facts, unit)
    made = (node for node in unit.behind if node.kind is Kind.OBJECT or node in facts.models)
    is_early = since is not None and since < min((node.time for node in made), default=0)
    return is_early and all(s.phase == 1 for s in facts.phase_settings[unit.gradients[0].run])


def _branches_on_phase(facts: Facts, unit: Unit) -> bool:
    return not is_phase_set(facts, unit) and may_hold(facts, unit, f"{STATISTICS}|{STOCHASTIC}")


def _has_loops_or_switches(facts: Facts, unit: Unit) -> bool:
    has_loops = traits_of(unit.behind) & (Trait.LOOP | Trait.QUIET_LOOP)
    return bool(has_loops) or may_hold(facts, unit, r"\.(switch|cond|case|in_t\w+_phase)\b")


def may_branch(facts: Facts, unit: Unit) -> bool:
    """Whether the forward pass may hold a graph branch or loop."""
    by_phase = _branches_on_phase(facts, unit) and not fixes_phase(facts, unit)
    return by_phase or _has_loops_or_switches(facts, unit)


def fixes_phase(facts: Facts, unit: Unit) -> bool:
    """On TF 1.15 a tape gets through a branch only once. A Python `training` flag makes none."""
    takes_flag = package_of(facts, unit) != "keras"
    needs_flag = len(unit.gradients) > 1 or bool(unit.override)
    return needs_flag and takes_flag and _branches_on_phase(facts, unit)


def has_weights_as_source(facts: Facts, unit: Unit) -> bool:
    return any(facts.sort(node) is INERT for call in unit.gradients for node in call.sources)


def may_follow_frozen_embedding(facts: Facts, unit: Unit) -> bool:
    """No gradient passes an embedding's indices, so only its weights make a tape record it."""
    makers, run = facts.makers(unit.behind), unit.gradients[0].run
    is_frozen = "Embedding" in makers and "frozen layer" in run.keywords_seen
    is_inside = any(Sort.LAYER in facts.sort(n) for call in unit.gradients for n in call.sources)
    return is_inside and bool(is_frozen or re.search(LOADED, makers))


def needs_resource_variables(project: Project, facts: Facts, unit: Unit) -> bool:
    """Keras 2.2 makes ref variables. A tape can neither watch one nor start from one."""
    run = unit.gradients[0].run
    setting = last_setting(run, Switch.RESOURCE_VARIABLES)
    if unit.recording or (setting and setting[0]):
        return False
    sources = [node for call in unit.gradients for node in call.sources]
    if package_of(facts, unit) != "keras":
        makers = (facts.made_by.get(n, "keras") for n in sources if n.kind is Kind.VARIABLE)
        return any("keras" not in maker for maker in makers) and may_be_tf1(project, run)
    is_inside = any(Sort.LAYER in facts.sort(node) for node in sources)
    may_embed = re.search(f"Embedding|{LOADED}", facts.makers(unit.behind))
    return has_weights_as_source(facts, unit) or bool(is_inside and may_embed)


def old_versions(project: Project, facts: Facts, unit: Unit) -> Iterator[Finding]:
    """Raise for what TF 1.15 or Keras 2.2 gets silently wrong; give what may go wrong there."""
    if not may_be_tf1(project, unit.gradients[0].run) and package_of(facts, unit) != "keras":
        return
    for call in unit.gradients if may_branch(facts, unit) else ():
        if any(node.gradient for node in facts.behind(call.targets, Sort.DERIVED)):
            raise Refusal("RT209", "a higher derivative may go through control flow", call.place)
    if len(unit.gradients) > 1 and _branches_on_phase(facts, unit) and not fixes_phase(facts, unit):
        message = "assumes that no layer branches on the learning phase: on TF 1.15 that raises"
        yield Finding("RT133", message)
    if unit.override and package_of(facts, unit) == "keras" and _minds_phase(facts, unit):
        message = (
            "assumes no batch normalisation, and phase 0: under an override Keras 2.2 needs both"
        )
        yield Finding("RT133", message)
    if package_of(facts, unit) == "keras" and has_weights_as_source(facts, unit):
        for node in unit.behind:
            if re.search(_SLICES_WEIGHTS, facts.makers([node])):
                message = "Keras 2.2 slices this layer's weights once, where no tape records"
                raise Refusal("RT232", message, place_of(node))
        if may_hold(facts, unit, LOADED):
            message = (
                "assumes that the model has no LSTM or GRU, whose weights Keras 2.2 would lose"
            )
            yield Finding("RT133", message)
