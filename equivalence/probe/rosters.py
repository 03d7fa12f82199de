"""Lines up a graph's variables, inputs and random ops with those of the original's graph."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from .graphs import VARIABLES, GraphIndex, is_random, node_of
from .pairing import pair_names
from .recording import Step
from .shadow import Plan

FED = "fed"
FED_IN_ORDER = "fed, in the order given"


def is_learning_phase(name: str) -> bool:
    return "keras_learning_phase" in name


@dataclass(frozen=True)
class Alignment:
    old_names: dict[str, str]
    """For each piece of a plan's state, its name in the original's step, if it has one."""
    reordered: str
    """An op that the port creates in another order, so that automatic names mean nothing."""


class Roster:
    """Every stateful op of the graph by kind, in order of creation.

    Pairing within the whole graph, and not among the ops that one gradient reads, is what
    exposes a port that reads the wrong input.
    """

    def __init__(self, index: GraphIndex, fed: frozenset[str], makers: dict[str, str]) -> None:
        self.kinds: dict[str, list[str]] = defaultdict(list)
        order: dict[str, int] = {}
        for name, node in index.nodes.items():
            order[name] = len(order)
            if node.op in VARIABLES:
                self.kinds["variable"].append(name)
            elif is_random(node) or index.is_data_source(name):
                self.kinds[node.op].append(name)
        self.kinds[FED] = sorted(fed, key=lambda name: (order[node_of(name)], name))
        # A label says which statement made an op. Unlike a name, it survives a reordering.
        self.labels: dict[str, str] = {}
        seen: Counter[str] = Counter()
        for name in (name for names in self.kinds.values() for name in names):
            maker = makers.get(node_of(name), "")
            stem = re.sub(r"_\d+\b", "", name)
            label = f"{maker} {stem}"
            self.labels[name] = f"{label} {seen[label]}"
            seen[label] += 1

    def align(self, plan: Plan, step: Step, in_run: set[str], fed: list[str]) -> Alignment:
        """`in_run` holds the ops that the program's own run needs, and `fed` its feeds in order."""
        paired: dict[str, str] = {}
        for kind, names in self.kinds.items():
            paired.update(pair_names(step.rosters.get(kind, []), names))
        by_label = {label: name for name, label in step.labels.items()}
        moved = {}
        for kind, names in self.kinds.items():
            if sorted(map(self.labels.__getitem__, names)) == sorted(
                step.labels[old] for old in step.rosters.get(kind, [])
            ):
                partners = {name: by_label[self.labels[name]] for name in names}
                moved.update({name: old for name, old in partners.items() if paired[name] != old})
        paired.update(moved)
        old_fed = step.rosters.get(FED_IN_ORDER, [])
        if len(self.kinds.get("Placeholder", [])) > len(step.rosters.get("Placeholder", [])):
            # A model that is called again may have inputs of its own, given in the same order.
            if len(old_fed) != len(fed):  # it may take the learning phase as `training=`
                old_fed = [name for name in old_fed if not is_learning_phase(name)]
            paired.update(pair_names(old_fed, fed) if len(old_fed) == len(fed) else {})
        paired.update(self._redrawn(plan, step, paired, in_run))
        found, reordered = {}, ""
        for name in (*plan.variables, *plan.inputs, *plan.draws):
            node, colon, output = name.partition(":")
            old = paired.get(name, paired.get(node, "") + colon + output)
            if old in step.state:
                found[name] = old
            if name in moved or node in moved:
                reordered = reordered or node
        return Alignment(found, reordered)

    def _redrawn(
        self, plan: Plan, step: Step, paired: dict[str, str], in_run: set[str]
    ) -> dict[str, str]:
        """A model that is called again inside the tape has new random ops, and the old lie idle."""
        drawn, recorded = set(map(node_of, plan.draws)), set(map(node_of, step.state))
        busy = {old for name, old in paired.items() if name in drawn or name in in_run}
        found: dict[str, str] = {}
        for kind, names in self.kinds.items():
            new = [name for name in names if name in drawn and name not in paired]
            idle = [old for old in step.rosters.get(kind, []) if old in recorded - busy]
            if len(new) == len(idle):
                found.update(zip(new, idle))
        return found
