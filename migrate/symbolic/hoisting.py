"""Spell a read of a layer's output so that it can stand before the statements that make it.

The sub-model has to know all its outputs beforehand. Locals give way to their definitions,
parameters to their arguments, and the loops around the read to a comprehension.
"""

import ast
import copy
from collections.abc import Iterator
from dataclasses import dataclass

from migrate.analysis.heap import UNSET
from migrate.analysis.trace import Frame
from migrate.analysis.values import Instance, is_data, nodes_in
from migrate.plan.records import Code, Refusal
from migrate.symbolic import dominance
from migrate.symbolic.facts import SYMBOLIC, Facts, Read, during
from migrate.symbolic.slicing import Part, Slice
from migrate.symbolic.spelling import plural_end

_Loop = ast.For | ast.comprehension


@dataclass(frozen=True)
class Hoisted:
    value: str
    clauses: str = ""
    """The `for` and `if` clauses that give all its values."""
    guard: str = ""
    key: Code = ()
    """What tells its values apart, as it is spelled at the read."""
    hoisted_key: str = ""


class _Unknown(Exception):
    """A name whose value cannot be told beforehand."""


class Hoister:
    def __init__(self, facts: Facts, found: Slice, read: Read, part: Part) -> None:
        self.facts, self.slice, self.read, self.part = facts, found, read, part
        self.loops: dict[_Loop, ast.expr] = {}
        """The loops that the read depends on, with what they run over."""

    def run(self, keyed: bool) -> Hoisted:
        """With `keyed`, find a key even if there is no loop."""
        node, frame = self.read.node, self.read.frame
        try:
            value = self._spell(node, frame)
            key = self._key(keyed) if self.loops or keyed else ()
            spelled = (p if isinstance(p, str) else ast.unparse(self._spell(p, frame)) for p in key)
            hoisted_key = "".join(spelled)
            clauses, guards = self._clauses()
        except _Unknown as unknown:
            message = f"which tensor `{ast.unparse(node)}` is depends on `{unknown}`, which changes"
            raise Refusal("RT233", message, self.read.place) from None
        text = ast.unparse(value)
        if text == ast.unparse(node) and node.lineno == node.end_lineno:
            text = frame.source.document.source(node)
        return Hoisted(text, clauses, " and ".join(guards), key, hoisted_key)

    def _key(self, keyed: bool) -> Code:
        node = self.read.node
        if isinstance(node, ast.Attribute):
            layer = node.value
            chosen = layer.slice if isinstance(layer, ast.Subscript) else None
            if isinstance(layer, ast.Call) and getattr(layer.func, "attr", "") == "get_layer":
                chosen = next(iter(layer.args), None)
            values = [read.value for read in self._reads(layer)]
            holders = {pair for n in nodes_in(values) for pair in self.facts.holders(n)}
            if len(holders) > 1 or not all(depth for _, depth in holders):
                return "id(", layer, ")"
            if isinstance(chosen, ast.Name) and not keyed:
                return (chosen,)
            return layer, ".name"
        names = [name for name in ast.walk(node) if isinstance(name, ast.Name)]
        varying = [
            name
            for name in names
            if any(self.slice.is_internal(read.key, self.part) for read in self._reads(name))
        ]
        if len(varying) != 1 or not all(is_data(read.value) for read in self._reads(varying[0])):
            raise _Unknown(", ".join(name.id for name in varying))
        return (varying[0],)

    def _reads(self, node: ast.AST) -> list[Read]:
        parts = self.slice.parts
        return list(during(self.facts.reads_of.get(node, []), parts[0].start, parts[-1].end))

    def _spell(self, node: ast.expr, frame: Frame) -> ast.expr:
        reads = [read for read in self._reads(node) if read.frame is frame]
        key = reads[0].key if reads else None
        if key and self.slice.is_internal(key, self.part):
            is_tensor = self.facts.sort(reads[0].value, reads[0].time) & SYMBOLIC
            is_own = key in self.slice.own_keys
            if (is_tensor and is_own) or any(not w.rebinds for w in self.facts.writes_of[key]):
                raise _Unknown(key[1])
            return self._definition(node, frame)
        if key and frame is not self.slice.frame and isinstance(node, ast.Name):
            here = self.slice.anchor.within.environment.scope_of(node.id)
            value = reads[0].value
            is_same = (
                isinstance(value, Instance) and here.get(node.id, self.slice.anchor.start) is value
            )
            is_builtin = (here.get(node.id), key[0].get(node.id)) == (UNSET, UNSET)
            if here is not key[0] and not (is_same or is_builtin):
                raise _Unknown(node.id)
        new = copy.copy(node)
        self._spell_fields(new, frame)
        is_renamed = self.facts.renamed_ends.get(node)
        return plural_end(new) if is_renamed and isinstance(new, ast.Attribute) else new

    def _spell_fields(self, node: ast.AST, frame: Frame) -> None:
        def spell(child: object) -> object:
            if isinstance(child, ast.expr):
                return self._spell(child, frame)
            if isinstance(child, (ast.keyword, ast.comprehension)):
                self._spell_fields(child := copy.copy(child), frame)
            return child

        for name, value in ast.iter_fields(node):
            setattr(node, name, [*map(spell, value)] if isinstance(value, list) else spell(value))

    def _definition(self, name: ast.expr, frame: Frame) -> ast.expr:
        index, path = frame.source.index, dominance.path_of(name)
        setter = dominance.setter(index, name)
        if isinstance(setter, ast.comprehension) and dominance.is_within(
            index, setter, self.read.node
        ):
            return name
        if not isinstance(setter, ast.comprehension) and _is_set_again(frame, name, setter):
            raise _Unknown(path)
        if isinstance(setter, (ast.For, ast.comprehension)):
            if setter not in self.loops:
                self.loops[setter] = self._spell(setter.iter, frame)
            return name
        if isinstance(setter, ast.Assign) and path in map(dominance.path_of, setter.targets):
            return self._spell(setter.value, frame)
        if setter is None and frame is not self.slice.frame:
            return self._argument(path, frame)
        raise _Unknown(path)

    def _argument(self, name: str, frame: Frame) -> ast.expr:
        call, function, caller = frame.call, frame.function, frame.caller
        if not (call and function and caller) or any(isinstance(a, ast.Starred) for a in call.args):
            raise _Unknown(name)
        spec = function.node.args
        names = [arg.arg for arg in (*spec.posonlyargs, *spec.args)]
        receiver = (
            [call.func.value] if frame.receiver and isinstance(call.func, ast.Attribute) else []
        )
        is_new = getattr(function.node, "name", "") == "__init__" and name != names[0]
        if is_new and getattr(call.func, "attr", "") != "__init__":
            receiver = [call]
        elif frame.receiver and not any(
            read.value is frame.receiver for node in receiver for read in self._reads(node)
        ):
            raise _Unknown(name)
        given = dict(zip(names, [*receiver, *call.args], strict=False))
        given |= {keyword.arg or "": keyword.value for keyword in call.keywords}
        if name in given:
            return self._spell(given[name], caller)
        default = dict(zip(reversed(names), reversed(spec.defaults), strict=False)).get(name)
        if "" in given or not isinstance(default, ast.Constant):
            raise _Unknown(name)
        return default

    def _surroundings(self) -> Iterator[tuple[_Loop | ast.expr, Frame]]:
        """The loops and the tests that the read is under, from the inside out."""
        node: ast.AST | None = self.read.node
        for frame in self.read.frame.chain():
            if node is None:
                return
            index = frame.source.index
            for child, parent in dominance.lineage(index, node):
                if child is self.part.node:
                    return
                for condition in _conditions(child, parent):
                    yield condition, frame
            node = frame.call

    def _clauses(self) -> tuple[str, list[str]]:
        clauses: list[str] = []
        guards: list[str] = []
        needed, bound = dict(self.loops), set[str]()
        for found, frame in reversed(list(self._surroundings())):
            if isinstance(found, ast.expr):
                try:
                    test = self._spell(found, frame)
                except _Unknown:
                    continue
                if self.loops.keys() == needed.keys():
                    is_loose = isinstance(test, (ast.BoolOp, ast.IfExp))
                    text = f"({ast.unparse(test)})" if is_loose else ast.unparse(test)
                    clauses.append(f"if {text}") if clauses else guards.append(text)
                self.loops = dict(needed)
            elif found in needed:
                names = {n.id for n in ast.walk(found.target) if isinstance(n, ast.Name)}
                if names & bound:
                    raise _Unknown(", ".join(names & bound))
                bound |= names
                target = frame.source.document.source(found.target)
                over = ast.unparse(needed[found])
                over = f"({over})" if isinstance(needed[found], ast.IfExp) else over
                clauses.append(f"for {target} in {over}")
        return " ".join(clauses), guards


def _conditions(child: ast.AST, parent: ast.AST) -> Iterator[_Loop | ast.expr]:
    def negated(test: ast.expr) -> ast.expr:
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return test.operand
        if isinstance(test, ast.Compare) and [*map(type, test.ops)] == [ast.NotIn]:
            return ast.Compare(test.left, [ast.In()], test.comparators)
        return ast.UnaryOp(ast.Not(), test)

    if isinstance(parent, (ast.If, ast.IfExp)) and child is not parent.test:
        is_then = child is parent.body or (isinstance(parent, ast.If) and child in parent.body)
        yield parent.test if is_then else negated(parent.test)
    elif isinstance(parent, ast.For) and child in parent.body:
        for earlier in reversed(parent.body[: parent.body.index(child)]):
            if isinstance(earlier, ast.If) and isinstance(earlier.body[-1], ast.Continue):
                yield negated(earlier.test)
        yield parent
    elif isinstance(parent, dominance.COMPREHENSIONS) and isinstance(child, ast.expr):
        for clause in reversed(parent.generators):
            yield from reversed(clause.ifs)
            yield clause


def _is_set_again(frame: Frame, read: ast.expr, setter: ast.stmt | None) -> bool:
    """Whether another binding may come between the setter and the read."""
    index, path = frame.source.index, dominance.path_of(read)
    home = index.parent[setter] if setter else index.function(read)
    loops = [
        loop
        for loop in index.ancestors(read)
        if isinstance(loop, dominance.LOOPS)
        and not (setter and dominance.is_within(index, setter, loop))
    ]
    first = setter.lineno if setter else 0
    last = max([read.lineno - 1, *(loop.end_lineno or 0 for loop in loops)])
    return any(
        first < node.lineno <= last and path in map(dominance.path_of, dominance.stored_by(node))
        for node in (ast.walk(home) if home else ())
        if isinstance(node, ast.stmt)
    )
