"""The inputs of a K.function or the keys of a feed_dict, as the parameters of a function."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from migrate.analysis.heap import Value
from migrate.analysis.trace import Place, Step
from migrate.analysis.values import Kind, Node, candidates
from migrate.plan.records import Refusal
from migrate.symbolic import dominance
from migrate.symbolic.facts import MAY_BE_INNER, Facts, Read, Sort, during, exact_items
from migrate.symbolic.slicing import latest
from migrate.symbolic.spelling import plural_end


@dataclass
class Feed:
    text: str
    """The symbolic tensor, as the program can name it."""
    node: Node
    sort: Sort
    is_many: bool
    """A list whose length is not known."""
    members: tuple[Value, ...] = ()
    """What it holds this time, if the length is known but not the same each time."""
    name: str = ""

    @property
    def wishes(self) -> list[str]:
        """Names for the parameter: above all, the one that the program gave the tensor."""
        plain = ["inputs", "model_inputs"] if self.is_many else ["x", "batch"]
        made = candidates(self.node)[0]
        statement = made.step.statement if made.step else None
        target = statement.targets[0] if isinstance(statement, ast.Assign) else None
        own = self.text if self.text.isidentifier() else ""
        is_input = isinstance(made.at, ast.Call) and "Input" in ast.unparse(made.at.func)
        if not own and is_input and getattr(statement, "value", None) is made.at:
            own = getattr(target, "id", "")
        return [own, *plain] if own and not self.members else plain


class Feeds:
    def __init__(
        self,
        facts: Facts,
        step: Step,
        inputs: list[ast.expr],
        is_list: bool,
        spell: Callable[[Read], str] | None = None,
    ) -> None:
        """With `is_list`, `inputs` holds one expression for all of them."""
        self.facts, self.step, self.source = facts, step, step.frame.source
        self.spell = spell or self._as_written
        self.inputs, self.is_list = inputs, is_list
        self._lists: dict[str, list[str]] = {}
        self.items = [feed for node in inputs for feed in self._split(node, is_list)]
        phases = [feed for feed in self.items if feed.sort is Sort.PHASE]
        self.has_phase = bool(phases)
        self.phase_leads = len(self.items) > 1 and self.items[0] in phases
        place = Place(self.source, step.statement)
        if phases and phases[0] is not self.items.pop(0 if self.phase_leads else -1):
            raise Refusal("RT233", "the learning phase is in the middle of the inputs", place)
        if sum(feed.is_many for feed in self.items) > 1:
            raise Refusal("RT233", "the inputs are several lists of unknown length", place)
        for feed in self.items:
            if Sort.FOREIGN in feed.sort:
                raise Refusal("RT233", f"`{feed.text}` comes from a caller out of sight", place)
            if feed.sort not in (Sort.INPUT, Sort.PLACEHOLDER):
                message = f"`{feed.text}` is fed, and is not an input of a model that is in sight"
                raise Refusal("RT233", message, place)

    def _as_written(self, read: Read) -> str:
        if self.facts.renamed_ends.get(read.node) and isinstance(read.node, ast.Attribute):
            return ast.unparse(plural_end(read.node))
        return self.source.document.source(read.node)

    def _split(self, node: ast.expr, is_list: bool) -> Iterator[Feed]:
        if isinstance(node, (ast.List, ast.Tuple)):
            for item in node.elts:
                if isinstance(item, ast.Starred):
                    yield from self._split(item.value, is_list=True)
                else:
                    yield from self._split(item, is_list=False)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and is_list:
            yield from (*self._split(node.left, True), *self._split(node.right, True))
        else:
            read = latest(self.facts, node, self.step)
            yield from self._feeds(read, read.value, self.spell(read), is_list)

    def _feeds(self, read: Read, value: Value, text: str, is_list: bool) -> Iterator[Feed]:
        items = exact_items(value, read.time)
        if items and isinstance(items[0], Node) and self._varies(read, value):
            yield Feed(text, items[0], self.facts.sort(value, read.time), True, items)
        elif items is not None:
            self._lists[text] = [f"{text}[{number}]" for number in range(len(items))]
            for number, item in enumerate(items):
                yield from self._feeds(read, item, f"{text}[{number}]", False)
        elif isinstance(value, Node):
            is_unsure = self.facts.positions.get(value, (None, None))[1] == "input"
            is_many = value.kind is Kind.LIST or (is_list and is_unsure)
            yield Feed(text, value, self.facts.sort(value), is_many)
        else:
            raise Refusal("RT233", f"which tensors `{text}` holds is not known", read.place)

    def _varies(self, read: Read, value: Value) -> bool:
        """Whether this is a list of inputs that has another length at another time."""
        lists = (exact_items(other.value, other.time) for other in self.facts.reads_of[read.node])
        is_inputs = value is read.value and self.facts.sort(value, read.time) is Sort.INPUT
        return is_inputs and len({len(items or ()) for items in lists}) > 1

    @property
    def of_model(self) -> list[Feed]:
        return [feed for feed in self.items if feed.sort is Sort.INPUT]

    def texts(self, chosen: list[Feed]) -> list[tuple[str, bool]]:
        """How the program names these feeds; a list that holds just them stands for them all."""
        texts = [feed.text for feed in chosen]
        whole = next((text for text, items in self._lists.items() if items == texts), None)
        return [(whole, True)] if whole else [(feed.text, feed.is_many) for feed in chosen]

    def resolve(self, read: Read, is_source: bool) -> str:
        """The parameters that stand for an input or a placeholder."""
        found = self._spelled_alike(read) or self._resolve(read.value, read.time, is_source)
        node, index = read.node, getattr(read.node, "slice", None)
        is_plain = isinstance(getattr(index, "operand", index), (ast.Name, ast.Constant))
        if found is None and isinstance(node, ast.Subscript) and is_plain:
            whole = during(self.facts.reads_of[node.value], read.start, read.time)[-1]
            names = self._resolve(whole.value, whole.time, is_source) or ""
            is_list = names[:1] == "[" or any(f.name == names and f.is_many for f in self.items)
            found = f"{names}[{ast.unparse(node.slice)}]" if is_list else None
        if found is None:
            text = ast.unparse(read.node)
            raise Refusal(
                "RT233", f"which of the fed tensors `{text}` is, is not known", read.place
            )
        return found

    def _overlapping(self, node: Node) -> list[Feed]:
        members = {*candidates(node)}
        return [feed for feed in self.items if members.intersection(candidates(feed.node))]

    def _spelled_alike(self, read: Read) -> str | None:
        """One node may stand for all the tensors that a loop made. The text tells them apart."""
        feeds = self._overlapping(read.value) if isinstance(read.value, Node) else []
        names = during(self.facts.reads, read.start, read.time + 1)
        is_fixed = read.frame is self.step.frame and not any(
            during(self.facts.writes_of[name.key], name.time, self.step.end)
            or isinstance(dominance.setter(self.source.index, name.node), dominance.LAPS)
            for name in names
            if name.key
        )
        alike = (feed.name for feed in feeds if feed.text == ast.unparse(read.node))
        return next(alike, None) if feeds[1:] and is_fixed else None

    def _resolve(self, value: Value, time: int, is_source: bool) -> str | None:
        items = exact_items(value, time)
        for feed in (feed for feed in self.items if feed.members):
            if items == feed.members:
                return feed.name
            if value in feed.members:
                return f"{feed.name}[{feed.members.index(value)}]"
        if items is not None:
            names = [self._resolve(item, time, is_source) for item in items]
            return f"[{', '.join(filter(None, names))}]" if all(names) else None
        if not isinstance(value, Node):
            return None
        overlapping = self._overlapping(value)
        exact = [feed for feed in overlapping if feed.node is value] or overlapping
        same = exact[0] if exact else None
        is_equal = same and {*candidates(same.node)} == {*candidates(value)}
        if same and (exact[1:] or not is_equal or (same.is_many and value.is_item)):
            return None
        model, position = self.facts.positions.get(value, (None, None))
        if same and not (same.is_many and position == "input"):
            return same.name
        if self.facts.sort(value) is not Sort.INPUT or str(position).startswith(MAY_BE_INNER):
            return None
        fed: dict[object, Feed] = {self.facts.positions.get(f.node): f for f in self.of_model}
        whole = fed.get((model, "inputs")) or fed.get((model, "input"))
        only = self.of_model[0] if len(self.of_model) == 1 else None
        # Two inputs that the program made itself are not the same one.
        is_other = (
            only and {*candidates(only.node), *candidates(value)} <= self.facts.made_by.keys()
        )
        only = only if only and not (only.is_many or is_other) else None
        if isinstance(position, tuple):
            attribute, number = position
            if attribute == "input" and only:  # one row of the batch, then
                return f"{only.name}[{number}]"
            if whole and whole.is_many and (attribute == "inputs" or is_source):
                return f"{whole.name}[{number}]"
            twin = fed.get((model, ("input" if attribute == "inputs" else "inputs", number)))
            return only.name if only else twin.name if twin else None
        if only:
            return f"[{only.name}]" if value.kind is Kind.LIST else only.name
        if model and whole and position in ("input", "inputs"):
            if is_source or position == "inputs":
                return whole.name
            is_indexed = any(isinstance(other, tuple) for other in model.own_inputs)
            return None if is_indexed else f"{whole.name}[0]"
        return None


def listed(pairs: list[tuple[str, bool]]) -> str:
    """One list of the given expressions, some of which are lists themselves."""
    if len(pairs) == 1 and pairs[0][1]:
        return pairs[0][0]
    return f"[{', '.join('*' * is_many + text for text, is_many in pairs)}]"
