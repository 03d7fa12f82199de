"""Whether a name's value may change in a stretch of time, under that name or another."""

import ast
from functools import cache, cached_property

from migrate.analysis import syntax
from migrate.analysis.heap import UNSET
from migrate.analysis.trace import Entered, Frame, Step
from migrate.analysis.values import DATA, Box, is_data, present
from migrate.symbolic import dominance
from migrate.symbolic.facts import Facts, Key, Read, during

_VIEWS = {"reshape", "ravel", "view", "squeeze", "transpose"}
_VIEWS |= {"asarray", "expand_dims", "values", "items"}
_KEEPS = {"append", "insert", "extend"}


class Changes:
    def __init__(self, facts: Facts, frame: Frame, earlier: list[Step]) -> None:
        self.facts, self.frame, self.earlier = facts, frame, earlier

    def happen(self, read: Read, key: Key, start: int, end: int) -> bool:
        if during(self.facts.writes_of[key], start, end) or has_changed_box(read, start, end):
            return True
        if not is_data(read.value):
            return False
        # Arrays have no identity in the analysis, so look for other names that one may have.
        writes = [write for write in during(self.facts.writes, start, end) if not write.rebinds]
        parent = read.frame.source.index.parent.get(read.node)
        names = {key[1], getattr(parent, "attr", key[1])}
        names = _other_names(names, self._groups) if writes else names
        for write in {(w.frame, w.key, w.place): w for w in writes}.values():
            frame, changed = write.frame, write.key[1]
            if frame is not self.frame and write.key[0] is frame.environment.scope:
                if names & self._handed_over(frame, changed):
                    return True
            elif changed in names:
                return True
            node = write.place.node
            is_in_place = isinstance(node, ast.AugAssign)
            targets = (
                t for t in dominance.stored_by(node) if is_in_place or isinstance(t, ast.Subscript)
            )
            # A change to an attribute of plain data is blamed on its holder.
            if any(names & (_viewed(target) - {changed}) for target in targets):
                return True
        return False

    def is_steady(self, step: Step, read: Read, enclosing: list[Step]) -> bool:
        """Whether an `if` without an `else` takes the same arm in each lap, and nothing else sets
        the name. Then no earlier value is left, if there is a value at all."""
        tests = dominance.tests_that_set(step.statement, dominance.path_of(read.node))
        loops = [outer for outer in enclosing if isinstance(outer.statement, dominance.LOOPS)]
        if not (tests and loops and read.key):
            return False
        facts, start, end = self.facts, loops[-1].start, loops[-1].end + 1
        nodes = [node for test in tests for node in ast.walk(test)]
        tested = [r for node in nodes for r in during(facts.reads_of.get(node, []), start, end)]
        # What a call does to an object of a library is not followed.
        keys = {r.key for r in tested if r.key and r.value is DATA}
        uses = (use for key in keys for use in during(facts.reads_of[key], start, end))
        writers = (write.place.node for write in during(facts.writes_of[read.key], start, end))
        return (
            read.key[0].get(read.key[1], start) is UNSET
            and all(
                dominance.is_within(self.frame.source.index, n, step.statement) for n in writers
            )
            and not any(isinstance(node, ast.Call) for node in nodes)
            and not any(map(_goes_into_call, uses))
            and not any(r.key and self.happen(r, r.key, start, end) for r in tested)
        )

    @cached_property
    def _groups(self) -> list[set[str]]:
        return [group for step in self.earlier for group in _groups(step.statement)]

    def _handed_over(self, frame: Frame, changed: str) -> set[str]:
        """Our names for what a function changes in place, followed up through the calls."""
        names = {changed}
        while frame is not self.frame and frame.function and frame.call and frame.caller:
            function, call = frame.function.node, frame.call
            body = function.body if isinstance(function.body, list) else []
            names = _other_names(names, [group for own in body for group in _groups(own)])
            given = dominance.bound_arguments(function, call, bool(frame.receiver))
            passed = [node for name, node in (given or {}).items() if name in names]
            is_unsure = given is None or "" in given or function.args.vararg
            parameters = [arg.arg for arg in syntax.parameters(function)][bool(frame.receiver) :]
            if (is_unsure or frame.entered is not Entered.DIRECTLY) and names & {*parameters}:
                passed = [*call.args, *(keyword.value for keyword in call.keywords)]
            names = (names - syntax.bindings(function).local).union(*map(_viewed, passed))
            frame = frame.caller
        return names if frame is self.frame else set()


@cache
def _groups(statement: ast.stmt) -> list[set[str]]:
    """Names and attributes that one statement may make share an array."""
    return [group for group in map(_sharing, syntax.own_nodes([statement])) if len(group) > 1]


def _other_names(names: set[str], groups: list[set[str]]) -> set[str]:
    for group in (*groups, *reversed(groups)):
        names = names | group if group & names else names
    return names


def _goes_into_call(read: Read) -> bool:
    parents = read.frame.source.index.parent
    parent = parents[read.node]
    is_receiver = getattr(parents.get(parent), "func", None) is parent
    return is_receiver or isinstance(parent, (ast.Call, ast.keyword))


def has_changed_box(read: Read, start: int, end: int) -> bool:
    """Whether the list or dict that was read is changed in that time, under whatever name."""
    boxes = (box for box in present(read.value) if isinstance(box, Box))
    return any(
        box.slot.born < start and any(start <= time < end for time in box.slot.times)
        for box in boxes
    )


def _sharing(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        ends = [node.func.value], node.args[-1:] if node.func.attr in _KEEPS else []
    elif isinstance(node, ast.For):
        ends = [node.target], [node.iter]
    elif isinstance(node, ast.Assign) and not isinstance(node.targets[0], ast.Subscript):
        ends = node.targets, [node.value]
    else:
        return set()
    holders, held = (set[str]().union(*map(_viewed, nodes)) for nodes in ends)
    return holders | held if held else set()


def _viewed(node: ast.expr) -> set[str]:
    """The names and attributes whose arrays the expression may hold, or share memory with."""
    if isinstance(node, ast.Name):
        return {node.id}
    if isinstance(node, ast.Attribute):
        return _viewed(node.value) if node.attr in ("T", "flat", "real") else {node.attr}
    if isinstance(node, (ast.Subscript, ast.Starred)):
        return _viewed(node.value)
    inner = [*getattr(node, "elts", ()), *(node.values if isinstance(node, ast.Dict) else ())]
    if isinstance(node, ast.Call):
        called = getattr(node.func, "attr", getattr(node.func, "id", ""))
        if called in _VIEWS and isinstance(node.func, ast.Attribute):
            is_numpy = getattr(node.func.value, "id", "") in ("np", "numpy")
            inner = node.args[:1] if is_numpy else [node.func.value]
        elif called in ("zip", "enumerate", "reversed"):
            inner = node.args
    return set[str]().union(*map(_viewed, inner))
