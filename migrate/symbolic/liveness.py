"""Which statements of the slices other code still needs. Those stay, and are copied."""

import ast
from collections.abc import Iterator

from migrate.analysis import syntax
from migrate.analysis.project import Project, Source
from migrate.analysis.trace import Place
from migrate.analysis.values import Kind, Node, nodes_in
from migrate.plan.records import Refusal
from migrate.symbolic import dominance
from migrate.symbolic.changes import has_changed_box
from migrate.symbolic.facts import Act, Facts, Key, Read, during
from migrate.symbolic.slicing import Part
from migrate.symbolic.units import Unit


class Liveness:
    def __init__(self, project: Project, facts: Facts, units: list[Unit]) -> None:
        self.project, self.facts, self.units = project, facts, units
        self.parts = [(part, unit) for unit in units for part in unit.slice.parts]
        self.staying: dict[ast.AST, Place] = {}
        """For each statement that stays, a place that needs it."""
        self._moving = {part.node for part, unit in self.parts if part not in unit.slice.bindings}
        while True:
            known = len(self.staying)
            for part, unit in self.parts:
                is_open = part.node not in self.staying and isinstance(part.node, ast.stmt)
                if is_open and (reader := next(self._readers(part, unit), None)):
                    self.staying[part.node] = reader
                    self._moving.discard(part.node)
            if known == len(self.staying):
                break

    def is_moved(self, read: Read) -> bool:
        """Whether the read is made by text that leaves its place, or by a call in it."""
        node: ast.AST | None = read.node
        for frame in read.frame.chain():
            if node and not self._moving.isdisjoint((node, *frame.source.index.ancestors(node))):
                return True
            node = frame.call or (frame.called_in.statement if frame.called_in else None)
        return False

    def _readers(self, part: Part, unit: Unit) -> Iterator[Place]:
        assert isinstance(part.node, ast.stmt)
        facts, frame = self.facts, unit.slice.frame
        keys = {write.key for write in during(facts.writes, part.start, part.end)}
        keys |= {
            read.key
            for read in during(facts.reads, part.start, part.end)
            if read.key and read.frame is frame and has_changed_box(read, part.start, part.end)
        }
        for key in sorted(keys & unit.slice.own_keys, key=lambda key: key[1]):
            for read in facts.reads_of[key]:
                if read.time >= part.end and not self.is_moved(read):
                    index = read.frame.source.index
                    is_local = isinstance(read.node, ast.Name) or read.frame is frame
                    if not (is_local and dominance.hides(index, read.node, part.node)):
                        yield read.place
            yield from self.unseen_readers(key, frame.source, part.node)

    def unseen_readers(self, key: Key, home: Source, statement: ast.stmt) -> Iterator[Place]:
        """Reads in code that no run came to."""
        name, function = key[1], home.index.function(statement)
        is_attribute = any(
            isinstance(node, ast.Attribute)
            and node.attr == name
            and isinstance(node.ctx, ast.Store)
            for node in ast.walk(statement)
        )
        is_shared = is_attribute or not function or name not in syntax.bindings(function).local
        for source in self.project.importers_with(home, name) if is_shared else [home]:
            for node in source.index.reads.get(name, []) if source.parsed else ():
                if self.facts.reads_of.get(node) or not isinstance(
                    getattr(node, "ctx", ast.Load()), ast.Load
                ):
                    continue
                around = list(source.index.ancestors(node))
                if not self._moving.isdisjoint(around):
                    continue
                if isinstance(node, ast.Name):
                    scopes = [n for n in around if isinstance(n, syntax.Callable)]
                    owner = next((f for f in scopes if name in syntax.bindings(f).local), None)
                    reaches = not is_attribute and owner is (None if is_shared else function)
                    reaches &= source is home and not dominance.hides(home.index, node, statement)
                else:
                    holder = dominance.path_of(getattr(node, "value", node)).rpartition(".")[2]
                    is_module = isinstance(node, ast.alias) or holder == home.path.stem
                    is_call = getattr(around[0], "func", None) is node
                    reaches = not is_call and (is_attribute or (is_shared and is_module))
                if reaches:
                    yield Place(source, source.index.statement(node))

    def refuse(self, unit: Unit) -> None:
        """Raise if a statement cannot be in two places, and would be."""
        for part in unit.slice.statements:
            reader = self.staying.get(part.node)
            if not reader and all(
                u.call is unit.call for p, u in self.parts if p.node is part.node
            ):
                continue
            if reader and any(part.holds(call.time) for call in unit.gradients):
                raise Refusal("RT234", "other code uses the symbolic gradient as well", reader)
            for effect in during(self.facts.effects, part.start, part.end):
                if effect.act is Act.EFFECT or (effect.act is Act.RANDOM_OP and unit.is_in_graph):
                    message = f"a statement that would run twice {effect.act.value}"
                    raise Refusal("RT233", message, effect.place)
            for write in during(self.facts.writes, part.start, part.end):
                value = write.key[0].get(write.key[1], write.time)
                made = {n for n in nodes_in([value]) if _is_variable_of(n, part)}
                for read in self.facts.reads_of[write.key] if made else ():
                    if made & {*nodes_in([read.value])} and not unit.slice.part_at(read.time):
                        message = f"the variable `{write.key[1]}` would be made twice"
                        raise Refusal("RT233", message, read.place)


def _is_variable_of(node: Node, part: Part) -> bool:
    return node.kind is Kind.VARIABLE and part.holds(node.time)
