"""Find the statements that compute some expressions from the model's own tensors.

They are statements of one body, and run again just before the *anchor* statement. A name that
they read keeps its outer meaning only if nothing changes it on the way there; otherwise the
statements that set it come along.
"""

import ast
from dataclasses import dataclass, field

from migrate.analysis import syntax
from migrate.analysis.heap import UNSET
from migrate.analysis.trace import Frame, Place, Step
from migrate.analysis.values import Node, leaves
from migrate.plan.flow import place_of
from migrate.plan.records import Refusal
from migrate.symbolic import dominance
from migrate.symbolic.changes import Changes, has_changed_box
from migrate.symbolic.facts import SYMBOLIC, Binding, Facts, Key, Read, Sort, during

_MAY_BE_ROOTS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.ListComp, ast.DictComp)


@dataclass(frozen=True)
class Part:
    """One execution of a statement or an expression that runs again."""

    node: ast.stmt | ast.expr
    step: Step
    """The statement at whose place it reads its names."""
    start: int
    end: int

    def holds(self, time: int) -> bool:
        return self.start <= time < self.end


@dataclass
class Slice:
    anchor: Step
    finals: list[Part]
    """The expressions that are wanted."""
    parts: list[Part] = field(default_factory=list)
    """All that runs again, in order, with the finals last."""
    own_keys: set[Key] = field(default_factory=set)
    """The names that the statements set, which become locals."""
    roots: list[tuple[Read, Part]] = field(default_factory=list)
    """Where they take a tensor from the model, or a placeholder."""
    bindings: dict[Part, Binding] = field(default_factory=dict)
    outside_values: list[Read] = field(default_factory=list)
    given: dict[Key, Read] = field(default_factory=dict)
    """The names that hold a tensor which another function computed."""
    steady: set[ast.stmt] = field(default_factory=set)
    """Each `if` that leaves nothing of what it computed in an earlier lap, though it seems to."""

    @property
    def frame(self) -> Frame:
        return self.anchor.frame

    @property
    def statements(self) -> list[Part]:
        return [part for part in self.parts if isinstance(part.node, ast.stmt)]

    @property
    def root_nodes(self) -> list[Node]:
        return [node for read, _ in self.roots for node in read.nodes]

    def part_at(self, time: int) -> Part | None:
        return next((part for part in self.parts if part.holds(time)), None)

    def is_internal(self, key: Key | None, part: Part) -> bool:
        return key is not None and (key in self.own_keys or key[0].born > part.start)


def latest(facts: Facts, node: ast.expr, within: Step | Part) -> Read:
    found = during(facts.reads_of[node], within.start, within.end)
    if not found:
        raise Refusal("RT204", f"`{ast.unparse(node)}` is not a tensor")
    return found[-1]


def expression_part(facts: Facts, node: ast.expr, step: Step, place: Step) -> Part:
    read = latest(facts, node, step)
    return Part(node, place, read.start, read.time + 1)


class Slicer:
    def __init__(
        self,
        facts: Facts,
        anchor: Step,
        finals: list[Part],
        roots: Sort,
        skipped: Part | None = None,
    ) -> None:
        """`skipped` is an expression within the finals that the rewrite drops."""
        self.facts, self.root_sorts, self.skipped = facts, roots, skipped
        self.slice = Slice(anchor, finals)
        self.source = anchor.frame.source
        self.enclosing = [step for step in anchor.chain() if step.frame is anchor.frame]
        self.earlier = [s for step in self.enclosing[::-1] for s in step.within.steps[: step.index]]
        self.changes = Changes(facts, anchor.frame, self.earlier)
        self.parts: dict[Part, None] = dict.fromkeys(finals)

    def run(self) -> Slice:
        found = self.slice
        while True:
            size = len(self.parts), len(found.own_keys)
            found.roots, found.outside_values = [], []
            for part in list(self.parts):
                self._claim_writes(part)
                self._visit(part)
            self._add_bindings()
            self._add_onlookers()
            if size == (len(self.parts), len(found.own_keys)):
                break
        found.parts = sorted(self.parts, key=lambda part: part.start)
        found.roots.sort(key=lambda pair: pair[0].time)
        found.given = dict(sorted(found.given.items(), key=lambda pair: pair[1].time))
        return found

    def _claim_writes(self, part: Part) -> None:
        for write in during(self.facts.writes, part.start, part.end):
            if write.key[0].born > part.start:
                continue
            if write.frame is not self.slice.frame:
                message = f"a function that helps to compute the gradient sets `{write.key[1]}`"
                raise Refusal("RT233", message, write.place)
            self.slice.own_keys.add(write.key)

    def _visit(self, part: Part) -> None:
        """Outer expressions come first, as they were finished last."""
        root_start = part.end
        for read in reversed(during(self.facts.reads, part.start, part.end)):
            if self.skipped and self.skipped.holds(read.time):
                continue
            sort = self.facts.sort(read.value, read.time)
            if read.time < root_start and self._is_root(read, part):
                self.slice.roots.append((read, part))
                root_start = read.start
            in_root = read.time > root_start
            lost = Sort.HIDDEN | Sort.PHASE if Sort.INPUT in self.root_sorts else Sort.HIDDEN
            if sort & lost and not in_root and self._is_used(read):
                made = next(n for n in read.nodes if self.facts.sort(n) & lost)
                text = ast.unparse(made.at or read.node)
                message = f"`{text}` may be a tensor that calling the model does not give again"
                raise Refusal("RT233", message, place_of(made))
            if Sort.FOREIGN in sort and not in_root and self._is_used(read):
                self.slice.outside_values.append(read)
            is_symbolic = bool(sort & (self.root_sorts | Sort.DERIVED)) and not in_root
            if read.key and read.key[0].born < part.start:
                self._provide(read, read.key, part, is_symbolic)

    def _is_used(self, read: Read) -> bool:
        """Whether the value itself is computed with, not only one of its attributes."""
        parent = read.frame.source.index.parent.get(read.node)
        return not isinstance(parent, ast.Attribute) and getattr(parent, "func", 0) is not read.node

    def _is_root(self, read: Read, part: Part) -> bool:
        node = read.node
        if not isinstance(node, _MAY_BE_ROOTS) or not self._holds_only_roots(read):
            return False
        inner = during(self.facts.reads, read.start, read.time + 1)
        inner = [other for other in inner if other.frame is read.frame]
        internal = [other for other in inner if self.slice.is_internal(other.key, part)]
        if any(self.facts.sort(other.value, other.time) & SYMBOLIC for other in internal):
            return False
        if any(Sort.DERIVED in self.facts.sort(other.value, other.time) for other in inner):
            return False
        if isinstance(node, (ast.ListComp, ast.DictComp, ast.Subscript)):
            # Whatever the index, a container of outputs can be taken as a whole.
            internal = [o for o in internal if o.key and o.key[0].born < read.start]
            if internal:
                return False
        return all(
            map(self._holds_only_roots, during(self.facts.reads_of[node], part.start, part.end))
        )

    def _holds_only_roots(self, read: Read) -> bool:
        found = list(leaves([read.value], read.time, keys=False))
        sorts = {self.facts.sort(leaf) if isinstance(leaf, Node) else None for leaf in found}
        if not found or not all(sort and sort in self.root_sorts for sort in sorts):
            return False
        has_layer = any(sort and Sort.LAYER in sort for sort in sorts)
        return not (has_layer and any(sort and Sort.PLACEHOLDER in sort for sort in sorts))

    def _provide(self, read: Read, key: Key, part: Part, is_symbolic: bool) -> None:
        index, found = self.source.index, self.slice
        is_own_text = read.frame.source is self.source and dominance.is_within(
            index, read.node, part.node
        )
        setter = dominance.setter(index, read.node) if is_own_text else None
        if setter and setter is not part.node and dominance.is_within(index, setter, part.node):
            return
        if setter is part.node and isinstance(setter, (ast.For, ast.With)):
            return
        if is_own_text and has_changed_box(read, part.start, part.end):
            found.own_keys.add(key)
        changed = self.changes.happen(read, key, *self._exposure(part))
        if not (is_symbolic or changed or key in found.own_keys):
            return
        if not is_own_text:
            how = "a computed tensor" if is_symbolic else "a value that changes"
            raise Refusal("RT233", f"a function takes `{key[1]}`, {how}, from outside", read.place)
        found.own_keys.add(key)
        self._pull(read, key, part)

    def _exposure(self, part: Part) -> tuple[int, int]:
        """The time in which a change would make the part read something else than it did."""
        anchor = self.slice.anchor
        loops = (s for s in self.enclosing[1:] if isinstance(s.statement, dominance.LOOPS))
        return part.end, max((s.end for s in loops if s.start > part.end), default=anchor.start)

    def _pull(self, read: Read, key: Key, part: Part) -> None:
        """Add the statements that give the name its value at the part."""
        path = dominance.path_of(read.node)
        steps = [step for step in self.earlier if step.start < part.step.start]
        since = part.step.start
        for step in sorted([*steps, *self.enclosing[1:]], key=lambda step: -step.start):
            if step.start >= part.step.start:
                continue
            if not self.changes.happen(read, key, step.start, step.end):
                continue
            if key[0].born > step.start and isinstance(step.statement, ast.Assign):
                break  # this makes the object, which sets its own attributes
            if step not in self.enclosing:
                self.parts[Part(step.statement, step, step.start, step.end)] = None
                since = step.start
                if dominance.always_sets(step.statement, path):
                    return
                if self.changes.is_steady(step, read, self.enclosing[1:]):
                    self.slice.steady.add(step.statement)
                    return
            elif not isinstance(step.statement, ast.If) and not _is_plain_with(step, path):
                message = f"`{path}` gets its value from the enclosing loop or block, and changes"
                raise Refusal("RT233", message, read.place)
        first = self.enclosing[-1].within.steps[0]
        # An object may come with its attributes, which no statement then sets.
        is_inborn = key[0].born > first.start and key[0].get(key[1], since) is not UNSET
        if is_inborn or key[0].get(key[1], first.start) is not UNSET:
            is_tensor = self.facts.sort(read.value, read.time) & SYMBOLIC
            if Sort.DERIVED in self.facts.sort(key[0].get(key[1], first.start), first.start):
                self.slice.given.setdefault(key, read)
                return
            what = "is computed in another function" if is_tensor else "changes before it is used"
            raise Refusal("RT233", f"`{path}` {what}", read.place)

    def _add_onlookers(self) -> None:
        """A statement that only prints or checks a gradient goes where the gradient goes."""
        facts, parts = self.facts, list(self.parts)
        for step in self.earlier if Sort.INPUT in self.root_sorts else ():
            if not _only_looks(step.statement):
                continue
            seen = (n for read in during(facts.reads, step.start, step.end) for n in read.nodes)
            calls = [node.gradient for node in facts.behind(seen, Sort.DERIVED) if node.gradient]
            is_ours = calls and all(any(p.holds(call.time) for p in parts) for call in calls)
            if is_ours and not any(step.start < sink.time < step.end for sink in facts.sinks):
                self.parts[Part(step.statement, step, step.start, step.end)] = None

    def _add_bindings(self) -> None:
        for node in self.facts.behind(self.slice.root_nodes) if self.facts.bindings else ():
            if binding := self.facts.bindings.get(node):
                place = Place(binding.step.frame.source, binding.call)
                if binding.step not in self.earlier or not _can_be_repeated(binding):
                    message = "the model is built on a tensor that cannot be computed again here"
                    raise Refusal("RT233", message, place)
                part = expression_part(self.facts, binding.argument, binding.step, binding.step)
                self.slice.bindings[part] = binding
                self.parts[part] = None


def _can_be_repeated(binding: Binding) -> bool:
    """Whether the tensor has a name, or joins named ones in a statement that names the model."""
    argument, statement = binding.argument, binding.step.statement
    if not (isinstance(argument, ast.Call) and isinstance(statement, ast.Assign)):
        return isinstance(argument, ast.Name)
    given = (*argument.args, *(keyword.value for keyword in argument.keywords))
    is_join = dominance.path_of(argument.func).endswith((".concatenate", ".concat"))
    return is_join and statement.value is binding.call and all(map(syntax.is_plain, given))


def _only_looks(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return all(map(_only_looks, (*statement.body, *statement.orelse)))
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        called = dominance.path_of(statement.value.func).rpartition(".")[2]
        return called in ("print", "type", "len", "int_shape", "get_shape")
    if isinstance(statement, ast.Expr):  # the last line of a notebook's cell
        return bool(dominance.path_of(statement.value))
    return isinstance(statement, (ast.Assert, ast.Raise))


def _is_plain_with(step: Step, path: str) -> bool:
    statement = step.statement
    bound = map(dominance.path_of, dominance.stored_by(statement))
    return isinstance(statement, ast.With) and path not in bound
