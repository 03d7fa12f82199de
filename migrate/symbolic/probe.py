"""The sub-model that gives, in one call, every layer output that a slice reads."""

import ast
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from migrate.analysis.values import Instance, Kind, Node, candidates, present
from migrate.plan.records import Code, Refusal
from migrate.symbolic.facts import Facts, Read, Sort
from migrate.symbolic.hoisting import Hoisted, Hoister
from migrate.symbolic.slicing import Part
from migrate.symbolic.units import Unit

Namer = Callable[[Hashable, list[str]], str]


@dataclass(frozen=True)
class Output:
    name: str
    text: str
    is_nested: bool
    """It may be a list or a dict of tensors."""


class Probe:
    def __init__(self, facts: Facts, unit: Unit, namer: Namer) -> None:
        self.facts, self.unit, self.namer = facts, unit, namer
        self.outputs: dict[str, Output] = {}
        self.uses: dict[ast.expr, tuple[str, Code]] = {}
        """For each read, the name that holds its value and what follows the name."""
        grouped: dict[ast.expr, list[tuple[Read, Part]]] = {}
        for read, part in unit.slice.roots:
            if Sort.LAYER in facts.root_sort(read):
                grouped.setdefault(read.node, []).append((read, part))
        found = {node: self._hoist(reads) for node, reads in grouped.items()}
        guarded = {(h.value, h.guard) for own in found.values() for h in own}
        self._unguarded = {
            value
            for value, guard in guarded
            if not guard or (" and " not in guard and (value, f"not {guard}") in guarded)
        }
        whole = {
            ast.unparse(n): n
            for n, own in found.items()
            if _is_plain(own) and isinstance(n, ast.Name)
        }
        for node, own in found.items():
            holder = whole.get(ast.unparse(node.value)) if isinstance(node, ast.Subscript) else None
            if (
                holder
                and isinstance(node, ast.Subscript)
                and found[holder][0].value == ast.unparse(holder)
            ):
                name = self._add(grouped[holder][0][0], found[holder]).name
                self.uses[node] = name, ("[", node.slice, "]")
            else:
                key = own[0].key
                self.uses[node] = (
                    self._add(grouped[node][0][0], own).name,
                    ("[", *key, "]") if key else (),
                )

    def _hoist(self, reads: list[tuple[Read, Part]]) -> list[Hoisted]:
        def each(keyed: bool) -> list[Hoisted]:
            every = (Hoister(self.facts, self.unit.slice, *pair).run(keyed) for pair in reads)
            return list({(h.value, h.clauses, h.guard): h for h in every}.values())

        found = each(keyed=False)
        return found if len(found) == 1 else each(keyed=True)

    def _add(self, read: Read, own: list[Hoisted]) -> Output:
        first = own[0]
        if first.key:
            tables = [_table(hoisted) for hoisted in own]
            text = tables[0] if len(own) == 1 else f"{{{', '.join(f'**({t})' for t in tables)}}}"
        elif first.guard and first.value not in self._unguarded:
            text = f"{first.value} if {first.guard} else []"
        else:
            text = first.value
        if text not in self.outputs:
            is_single = all(
                isinstance(value, Node) and value.kind is Kind.TENSOR
                for value in present(read.value)
            )
            parent = read.frame.source.index.parent[read.node]
            is_sliced = isinstance(getattr(parent, "slice", None), ast.Tuple)
            is_unsure = not is_sliced and not self.facts.unsure_outputs.isdisjoint(read.nodes)
            wishes = ["activations"] if first.key else _wishes(read.node)
            is_nested = text != first.value or not is_single or is_unsure
            self.outputs[text] = Output(self.namer(text, wishes), text, is_nested)
        return self.outputs[text]

    def lines(
        self, model: str, inputs: str, call: str, tensorflow: str, outer: Namer
    ) -> tuple[list[str], list[str]]:
        """The lines that build it, and those that make the given call of it."""
        outputs = list(self.outputs.values())
        if not outputs:
            return [], []
        probe = outer("probe", ["probe"])
        names = ", ".join(output.name for output in outputs)
        texts = [output.text for output in outputs]
        if not any(output.is_nested for output in outputs):
            wanted = texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"
            return _wrapped(f"{probe} = {model}(", [inputs, wanted], ")"), [f"{names} = {call}"]
        nest, layout = f"{tensorflow}.nest", outer("layout", ["probed"])
        lines = (
            [f"{layout} = {texts[0]}"] if len(texts) == 1 else _wrapped(f"{layout} = [", texts, "]")
        )
        lines.append(f"{probe} = {model}({inputs}, {nest}.flatten({layout}))")
        return lines, _wrapped(
            f"{names} = {nest}.pack_sequence_as(", [layout, f"{nest}.flatten({call})"], ")"
        )


def _is_plain(own: list[Hoisted]) -> bool:
    return not (own[0].key or own[0].guard)


def _table(hoisted: Hoisted) -> str:
    table = f"{{{hoisted.hoisted_key}: {hoisted.value} {hoisted.clauses}".rstrip() + "}"
    return f"{table} if {hoisted.guard} else {{}}" if hoisted.guard else table


def _wrapped(opening: str, items: list[str], closing: str) -> list[str]:
    line = opening + ", ".join(items) + closing
    return [line] if len(line) <= 88 else [opening, *(f"\t{item}," for item in items), closing]


def _wishes(node: ast.expr) -> list[str]:
    if isinstance(node, ast.Name):
        return [node.id, f"{node.id}_value"]
    labels = [
        n.value for n in ast.walk(node) if isinstance(n, ast.Constant) and isinstance(n.value, str)
    ]
    holder = getattr(node, "value", None)
    last = getattr(holder, "id", getattr(holder, "attr", ""))
    if labels and re.fullmatch(r"[A-Za-z]\w*", labels[0], re.ASCII):
        return [f"{labels[0]}_output"]
    if isinstance(node, ast.Attribute) and last:
        return [node.attr, f"{last}_{node.attr}"] if last == "model" else [f"{last}_{node.attr}"]
    return ["layer_output", "activation"]


def model_of(facts: Facts, unit: Unit) -> str:
    """An expression for a model that has all the layers which the slice reads."""
    anchor = unit.slice.anchor
    roots = [member for node in unit.slice.root_nodes for member in candidates(node)]
    owners = [
        {node, *(holder for first in node.inputs[:1] for holder, _ in facts.holders(first))}
        for node in roots
    ]
    environment, named = anchor.within.environment, {}
    for name in (name for outer in environment.chain() for name in outer.scope.slots):
        value = environment.scope_of(name).get(name, anchor.start)
        named[name] = value
        for attribute in value.scope.slots if isinstance(value, Instance) else ():
            assert isinstance(value, Instance)
            named[f"{name}.{attribute}"] = value.scope.get(attribute, anchor.start)
    for model in facts.models:
        texts = [text for text, value in named.items() if present(value) == [model]]
        if texts and not any(facts.behind([model]).keys().isdisjoint(own) for own in owners):
            return texts[0]
    raise Refusal("RT233", "no name here holds a model that has all of these layers", unit.place)
