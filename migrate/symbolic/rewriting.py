"""The changes within a slice's own text, and within the functions that it calls."""

import ast
from collections.abc import Callable, Container, Hashable
from dataclasses import dataclass, field

from migrate.analysis.machine import SINGLE
from migrate.analysis.project import Source
from migrate.analysis.trace import Entered, Frame, GradientCall, Place
from migrate.analysis.values import Instance, Kind, Module, candidates, present
from migrate.plan.records import AddArgument, AddParameter, Code, Edit, Refusal, Replace
from migrate.symbolic import dominance, taping
from migrate.symbolic.contents import package_of
from migrate.symbolic.facts import Facts, candidates_in, during
from migrate.symbolic.probe import Probe
from migrate.symbolic.spelling import Spelling
from migrate.symbolic.units import Unit, target_and_source


@dataclass
class Rewrite:
    edits: list[tuple[Source, Edit]] = field(default_factory=list)
    handed: dict[ast.Call, set[str]] = field(default_factory=dict)
    """The new arguments of each call of the project's own functions."""

    def add(self, source: Source, edit: Edit) -> None:
        if (source, edit) not in self.edits:
            self.edits.append((source, edit))

    def pass_name(self, taker: Place, call: ast.Call, name: str) -> None:
        """Give the function a new parameter, which that call is going to fill."""
        function = taker.node
        assert isinstance(function, ast.FunctionDef)
        self.add(taker.source, AddParameter(function, name, bool(function.args.defaults)))
        self.handed.setdefault(call, set()).add(name)


def _lookup_names(node: ast.expr) -> list[str]:
    called = getattr(getattr(node, "func", None), "attr", "")
    return ["prediction" if "predict" in called else "weights" if "weights" in called else "values"]


def _as_tensor(variable: ast.Call, tensorflow: str) -> str:
    maker, value = ast.unparse(variable.func), variable.args[0] if variable.args else None
    is_alone = not (variable.args[1:] or variable.keywords)
    if maker.endswith(".variable") and is_alone and isinstance(value, ast.Constant):
        return f"{maker.removesuffix('variable')}constant({ast.unparse(value)})"
    return f"{tensorflow}.convert_to_tensor({ast.unparse(variable)})"


class Rewriter:
    def __init__(
        self,
        facts: Facts,
        unit: Unit,
        spelling_of: Callable[[Source], Spelling],
        staying: Container[ast.AST],
    ) -> None:
        self.facts, self.unit, self.slice, self.staying = facts, unit, unit.slice, staying
        self.source, self.spelling_of = unit.slice.frame.source, spelling_of
        self.spelling = spelling_of(self.source)
        self.rewrite = Rewrite()
        self.replaced: dict[Place, Code] = {}
        self.added: dict[AddArgument, None] = {}
        """New arguments in text that moves."""
        self.renamed: dict[str, str] = {}
        self.lookups = {node: self.outer(node, _lookup_names(node)) for node in unit.lookups}
        for node, name in self.lookups.items():
            self._replace(Place(self.source, node), (name,))
        self._used = self._outer_names()
        self._rename_locals()
        for number, feed in enumerate(unit.feeds.items if unit.feeds else ()):
            feed.name = self.local(("feed", number), feed.wishes)
        for joined in (part.node for part in self.slice.bindings if type(part.node) is ast.Call):
            self.renamed[ast.unparse(joined)] = self.local(joined, ["input_tensor"])
        self.probe = Probe(facts, unit, self.local)
        self._replace_roots()
        self._bypass_cache()
        self._pass_phase()
        self._start_sums()
        self.taping = taping.plan(facts, unit, {place.node for place in self.replaced})
        self.tape = self.local("tape", ["tape", "model_tape"])
        self.target = self.local("target", ["target", "objective"]) if self.taping.hoisted else ""
        for call in unit.gradients if unit.has_tape else ():
            self._replace_gradient(call)
        if unit.returned and unit.sink:
            self._replace(Place(unit.sink.step.frame.source, unit.sink.call), (unit.returned,))
        self._edit_in_place()

    def outer(self, purpose: Hashable, wishes: list[str]) -> str:
        """A new name beside the anchor."""
        home = self.source.index.function(self.slice.anchor.statement)
        return self.spelling.name(home, (self.unit.call, purpose), *wishes)

    def local(self, purpose: Hashable, wishes: list[str]) -> str:
        """A new name among the statements that run again."""
        if not self.unit.feeds:
            return self.outer(purpose, wishes)
        return self.spelling.local(self.unit.call, purpose, *wishes, used=self._used)

    def _outer_names(self) -> set[str]:
        # A name that only ever stands for a tensor of the model is free to stand for its value.
        roots = [read.node for read, _ in self.slice.roots]
        free = {node.id for node in roots if isinstance(node, ast.Name)}
        inside = {node for root in roots for node in ast.walk(root)}
        nodes = (node for part in self.slice.parts for node in ast.walk(part.node))
        names = (node for node in nodes if isinstance(node, ast.Name))
        return {
            *(name.id for name in names if not (name in inside and name.id in free)),
            self.spelling.tensorflow(self.slice.anchor),
            self.outer("probe", ["probe"]),
            self.outer("layout", ["probed"]),
            *(name for _, name in self.slice.given),
            *self.lookups.values(),
        }

    def _part_of(self, place: Place) -> ast.AST | None:
        """The statement or expression that takes this text along, if it moves."""
        parts = self.slice.parts if self.unit.feeds else self.slice.statements
        around = {place.node, *place.source.index.ancestors(place.node)}
        return next((part.node for part in parts if part.node in around), None)

    def _replace(self, place: Place, code: Code) -> None:
        if self.replaced.setdefault(place, code) != code:
            raise Refusal("RT233", "this stands for different inputs at different times", place)

    def _rename_locals(self) -> None:
        """An attribute becomes a local. In a graph unit, only what is still in use is renamed."""
        own, is_function = self.slice.own_keys, self.unit.feeds is not None
        is_copy = not is_function and any(p.node in self.staying for p in self.slice.statements)
        scope_of = self.slice.anchor.within.environment.scope_of
        for node in (node for part in self.slice.parts for node in ast.walk(part.node)):
            if isinstance(node, ast.Attribute):
                reads = self.facts.reads_of.get(node.value, [])
                holders = (o for read in reads for o in present(read.value))
                scopes = (o.scope for o in holders if isinstance(o, (Instance, Module)))
                keys, wish = {(scope, node.attr) for scope in scopes}, node.attr
                is_renamed = is_function or is_copy
            elif isinstance(node, ast.Name):
                keys, wish = {(scope_of(node.id), node.id)}, f"taped_{node.id}"
                is_renamed = is_copy
            else:
                continue
            if keys & (own if is_renamed else self.slice.given.keys()):
                path = dominance.path_of(node)
                self.renamed[path] = self.local(("renamed", path), [wish])
                self._replace(Place(self.source, node), (self.renamed[path],))

    def _replace_roots(self) -> None:
        sources = {target_and_source(call)[1] for call in self.unit.gradients}
        for read, _ in self.slice.roots:
            if read.node in self.probe.uses:
                value, rest = self.probe.uses[read.node]
            else:
                assert self.unit.feeds is not None
                value, rest = self.unit.feeds.resolve(read, read.node in sources), ()
            wish = value if value.isidentifier() else "inputs"
            self._replace(read.place, (self._hand_over(read.frame, read.place, value, wish), *rest))

    def _bypass_cache(self) -> None:
        """Keras 2.2 gives the old output, which no tape saw, for a tensor that it has had."""
        facts, found = self.facts, self.slice
        if package_of(facts, self.unit) != "keras":
            return
        fed = [read for read, _ in found.roots]
        for read in (read for read in facts.model_arguments if found.part_at(read.time)):
            is_old = any(not found.part_at(n.time) for n in candidates_in(read.value, read.time))
            is_hoisted = any(root.start <= read.time <= root.time for root in fed)
            is_new = read.key in found.own_keys or any(set(read.nodes) <= {*r.nodes} for r in fed)
            if not is_old or is_hoisted or is_new:
                continue
            tf = self.spelling_of(read.frame.source).tensorflow(found.anchor)
            if all(getattr(value, "kind", None) in SINGLE for value in present(read.value)):
                opening = f"{tf}.identity("
            else:
                opening = f"{tf}.nest.map_structure({tf}.identity, "
            self._replace(read.place, (f"{opening}{ast.unparse(read.node)})",))

    def _pass_phase(self) -> None:
        for read in self.unit.model_calls:
            assert isinstance(read.node, ast.Call)
            mode = self.local("mode", ["mode"])
            self._replace(read.place, (read.node.func, "(", read.node.args[0], f", **{mode})"))

    def _start_sums(self) -> None:
        """Only a ref variable allows `loss = K.variable(0.)` and then `loss += ...`."""
        facts, found = self.facts, self.slice
        sources = {n for call in self.unit.gradients for s in call.sources for n in candidates(s)}
        for read in during(facts.reads, found.parts[0].start, found.parts[-1].end):
            parent = read.frame.source.index.parent.get(read.node)
            is_summed = isinstance(parent, ast.AugAssign) and parent.target is read.node
            for node in candidates_in(read.value, read.time) if is_summed else ():
                call = node.at
                if node.kind is not Kind.VARIABLE or node in sources:
                    continue
                if found.part_at(node.time) and isinstance(call, ast.Call) and node.step:
                    place = Place(node.source, call)
                    tf = self.spelling_of(node.source).tensorflow(node.step)
                    self._replace(place, (_as_tensor(call, tf),))

    def _replace_gradient(self, call: GradientCall) -> None:
        assert call.step is not None
        tape = self._hand_over(call.frame, call.place, self.tape, "tape")
        spelling, step = self.spelling_of(call.place.source), call.step
        target = self.target if target_and_source(call)[0] is self.taping.hoisted else None
        node, code = taping.translate(
            self.facts, self.unit, call, tape, lambda: spelling.tensorflow(step), target
        )
        self._replace(Place(call.place.source, node), code)

    def _hand_over(self, frame: Frame, place: Place, value: str, wish: str) -> str:
        """Pass a value of the new code down to a function that it calls; give its name there."""
        if frame is self.slice.frame or self._part_of(place):
            return value
        function = frame.function.node if frame.function else None
        call, caller = frame.call, frame.caller
        is_direct = frame.entered is Entered.DIRECTLY
        if not (isinstance(function, ast.FunctionDef) and call and caller and is_direct):
            raise Refusal("RT233", "this is in a function that is not called directly", place)
        call_place = Place(caller.source, call)
        given = self._hand_over(caller, call_place, value, wish)
        name = self.spelling_of(frame.source).name(function, wish, wish)
        self.rewrite.pass_name(Place(frame.source, function), call, name)
        part = self._part_of(call_place)
        if part is None:
            self.rewrite.add(caller.source, AddArgument(call, name, given))
        elif part in self.staying:
            raise Refusal("RT234", "other code uses this function's symbolic result as well", place)
        else:
            self.added[AddArgument(call, name, given)] = None
        return name

    def _edit_in_place(self) -> None:
        def whole(source: Source, code: Code) -> Code:
            """The editor takes a piece of a replacement as it was, if it is itself replaced."""
            pieces = (
                whole(source, self.replaced[Place(source, piece)])
                if isinstance(piece, ast.expr) and Place(source, piece) in self.replaced
                else (piece,)
                for piece in code
            )
            return tuple(part for piece in pieces for part in piece)

        for place, code in self.replaced.items():
            if not self._part_of(place):
                assert isinstance(place.node, ast.expr)
                self.rewrite.add(place.source, Replace(place.node, whole(place.source, code)))
