"""The new lines of one unit: the sub-model, the taped statements, and the function around them."""

import ast
from itertools import pairwise

from migrate.analysis.values import Node
from migrate.edit.excerpts import Excerpts
from migrate.plan.records import Code, Insert, Refusal, Remove, Replace
from migrate.symbolic import dominance, layers, suppliers
from migrate.symbolic.contents import (
    fixes_phase,
    may_branch,
    may_follow_frozen_embedding,
    package_of,
)
from migrate.symbolic.facts import Binding, Sink, during
from migrate.symbolic.feeds import Feeds, listed
from migrate.symbolic.helper import control_flow_v2, indented
from migrate.symbolic.probe import model_of
from migrate.symbolic.rewriting import Rewrite, Rewriter
from migrate.symbolic.taping import watch_line
from migrate.symbolic.units import Unit


class Writer:
    def __init__(self, changes: Rewriter) -> None:
        self.changes, self.facts = changes, changes.facts
        self.unit, self.slice, self.source = changes.unit, changes.slice, changes.source
        self.tf = changes.spelling.tensorflow(self.slice.anchor)
        own = {
            place.node: code
            for place, code in changes.replaced.items()
            if place.source is self.source and isinstance(place.node, ast.expr)
        }
        self.excerpts = Excerpts(self.source.document, own, changes.added)
        sink = self.unit.sink
        is_run = sink and sink.is_session and not self.unit.supplies
        self.fetches_one = bool(sink and is_run and isinstance(sink.outputs, Node))

    def run(self) -> Rewrite:
        unit, changes, rewrite = self.unit, self.changes, self.changes.rewrite
        building: list[str] = []
        calling: list[str] = []
        watched = list(changes.taping.watches)
        weights = list(changes.taping.weights)
        follows_embedding = unit.has_tape and may_follow_frozen_embedding(self.facts, unit)
        if unit.supplier:
            calling = [self._call_supplier(unit.supplier)]
            fed = unit.feeds.of_model if unit.feeds and changes.taping.watches_model else []
            watched += [feed.name for feed in fed if feed.name not in watched]
            if follows_embedding:
                weights.append(f"{model_of(self.facts, unit)}.weights")
        elif changes.probe.outputs:
            model = changes.spelling.model(self.slice.anchor, package_of(self.facts, unit))
            inputs, given, names = (
                self._fed_inputs(unit.feeds) if unit.feeds and unit.sink else self._old_inputs()
            )
            probe = changes.outer("probe", ["probe"])
            method = ".call" * layers.source_may_be_input_layer(self.facts, unit)
            call = f"{probe}{method}({given})"
            if unit.override:
                helper = changes.spelling.name(None, "override", "call_with_override")
                call = f"{helper}({unit.override}, {probe}, {given})"
            building, calling = changes.probe.lines(model, inputs, call, self.tf, changes.outer)
            weights += [f"{probe}.weights"] * follows_embedding
            watched += [n for n in names if changes.taping.watches_model and n not in watched]
        watching = self._watch(watched)
        for text in weights:
            is_list = text.endswith(("weights", "variables"))
            listing = text if is_list else f"{self.tf}.nest.flatten({text})"
            watching += self._watch([f"[weight.handle for weight in {listing}]"])
        lines = self._taped(watching, calling)
        if unit.supplies:
            lines = self._supply(lines)
        elif unit.feeds and unit.sink:
            building, lines = [], self._define(building, lines, unit.feeds, unit.sink)
        elif may_branch(self.facts, unit):
            flag = changes.local("had_v2", ["had_v2"])
            before, after = control_flow_v2(self.tf, flag, self.facts.keeps_intermediates)
            lines = [*before, *lines, *after]
        for node, part in unit.lookups.items():
            as_written = Excerpts(self.source.document, {}, ())
            lookup = as_written.expression(f"{changes.lookups[node]} = ", (node,))
            if part.step is self.slice.anchor:
                building = [*lookup, *building]
            else:
                rewrite.add(self.source, Insert(part.step.statement, tuple(lookup), False))
        rewrite.add(self.source, Insert(self.slice.anchor.statement, (*building, *lines), False))
        for part in self.slice.statements:
            if part.node not in changes.staying:
                rewrite.add(self.source, Remove(part.step.statement))
        return rewrite

    def _watch(self, names: list[str]) -> list[str]:
        return watch_line(self.changes.tape, [self.changes.renamed.get(n, n) for n in names])

    def _taped(self, watching: list[str], calling: list[str]) -> list[str]:
        found, changes, taping = self.slice, self.changes, self.changes.taping
        last_bound = max((part.start for part in found.bindings), default=-1)
        for read, _ in found.roots:
            if read.node in changes.probe.uses and read.time < last_bound:
                raise Refusal("RT233", "a layer is read before all models are built", read.place)
        block, rest = [*watching, *([] if found.bindings else calling)], list[str]()
        for number, part in enumerate(found.parts):
            lines = block if number < taping.end else rest
            if isinstance(part.node, ast.stmt):
                lines += self.excerpts.statement(part.node, part.node not in changes.staying)
            elif part in found.bindings and isinstance(part.node, ast.Call):
                name = changes.renamed[ast.unparse(part.node)]
                lines += self.excerpts.expression(f"{name} = ", (part.node,))
            elif self.unit.feeds and part is max(found.finals, key=lambda final: final.start):
                nodes = (final.node for final in found.finals if isinstance(final.node, ast.expr))
                result: Code = tuple(piece for node in nodes for piece in (", ", node))[1:]
                result = ("[", *result, "]") if self.fetches_one else result
                lines += self.excerpts.expression("return ", result)
            lines += self._watch(list(taping.later_watches.get(part, ())))
            lines += calling if part.start == last_bound else []
        if taping.hoisted:
            block += self.excerpts.expression(f"{changes.target} = ", (taping.hoisted,))
        if not self.unit.has_tape:
            return [*block, *rest]
        option = "persistent=True" * taping.persistent
        header = f"with {self.tf}.GradientTape({option}) as {changes.tape}:"
        return [header, *indented(block or ["pass"]), *rest]

    def _old_inputs(self) -> tuple[str, str, list[str]]:
        """The sub-model's inputs, the arguments of its call, and what to watch to record it."""
        inputs = f"{model_of(self.facts, self.unit)}.inputs"
        # Keras 2.2 would answer a call on the very same tensors from its cache.
        return inputs, f"[{self.tf}.identity(x) for x in {inputs}]", [inputs]

    def _fed_inputs(self, feeds: Feeds) -> tuple[str, str, list[str]]:
        symbolic = feeds.texts(feeds.of_model)
        actual = [(feed.name, feed.is_many) for feed in feeds.of_model]
        for binding in self.slice.bindings.values():
            symbolic.append((self._bound_input(binding), False))
            text = ast.unparse(binding.argument)
            actual.append((self.changes.renamed.get(text, text), False))
        if not symbolic:
            message = "none of the fed tensors is an input of the model"
            raise Refusal("RT233", message, self.unit.place)
        is_one = len(symbolic) == 1 and not symbolic[0][1]
        inputs, given = (pairs[0][0] if is_one else listed(pairs) for pairs in (symbolic, actual))
        mode = ", training=False" * fixes_phase(self.facts, self.unit)
        mode = f", **{self._mode()}" if feeds.has_phase else mode
        return inputs, given + mode, [feed.name for feed in feeds.of_model]

    def _bound_input(self, binding: Binding) -> str:
        """The name of the Keras input that a computed tensor was made into."""
        name, statement = ast.unparse(binding.argument), binding.step.statement
        is_input = ast.unparse(binding.call.func).endswith("Input")
        is_joined = isinstance(binding.argument, ast.Call)
        is_named = isinstance(statement, ast.Assign) and statement.value is binding.call
        if is_named and (is_input or is_joined):
            name = ast.unparse(next(dominance.stored_by(statement)))
        key = binding.step.within.environment.scope_of(name), name
        for write in during(self.facts.writes_of[key], binding.step.end, self.slice.anchor.start):
            raise Refusal("RT233", f"`{name}`, the model's input, is set again", write.place)
        return f"{name}.input" if is_joined and not is_input else name

    def _mode(self) -> str:
        return self.changes.local("mode", ["mode"])

    def _handed_on(self, feeds: Feeds | None) -> str:
        names = [feed.name for feed in feeds.items] if feeds else []
        return ", ".join([*names, *[f"**{self._mode()}"] * bool(feeds and feeds.has_phase)])

    def _function(self, name: str, parameters: str, body: list[str]) -> list[str]:
        gap = [""] * (1 + (self.slice.anchor.statement.col_offset == 0))
        return [*gap, f"def {name}({parameters}):", *indented(body), *gap]

    def _call_supplier(self, supplier: Unit) -> str:
        changes, reads = self.changes, suppliers.handed(self.facts, self.slice)
        paths = [dominance.path_of(read.node) for read in reads]
        names = []
        for read, path in zip(reads, paths, strict=True):
            name, rest = changes.probe.uses.get(read.node) or (changes.renamed[path], ())
            if rest or (supplier.slice.bindings and changes.taping.watches_model):
                message = f"`{paths[0]}` is computed in another function, from other layers"
                raise Refusal("RT233", message, read.place)
            names.append(name)
        function = (
            paths[0] if supplier.holder is None else supplier.holder + self._supplied(supplier)
        )
        return f"{', '.join(names)} = {function}({self._handed_on(self.unit.feeds)})"

    def _supplied(self, supplier: Unit) -> str:
        assert supplier.supplies is not None
        names = "_and_".join(name.lstrip("_") for _, name in supplier.supplies.slice.given)
        return self.changes.spelling.name(None, (supplier.call, "supplied"), f"compute_{names}")

    def _supply(self, body: list[str]) -> list[str]:
        """The function that is passed or kept in place of the computed tensor."""
        unit, name = self.unit, self._supplied(self.unit)
        if unit.holder is None:
            assert unit.supplies is not None
            # One function gives all the tensors, so that they come from one forward pass.
            texts = [name, *["None"] * (len(unit.supplies.slice.given) - 1)]
            for final, text in zip(self.slice.finals, texts, strict=False):
                assert isinstance(final.node, ast.expr)
                self.changes.rewrite.add(self.source, Replace(final.node, (text,)))
        kept = [f"{unit.holder}{name} = {name}"] if unit.holder else []
        return [*self._function(name, self._handed_on(unit.feeds), body), *kept]

    def _define(self, building: list[str], body: list[str], feeds: Feeds, sink: Sink) -> list[str]:
        unit, changes = self.unit, self.changes
        statement = self.source.index.statement(unit.call)
        target = statement.targets[0] if isinstance(statement, ast.Assign) else None
        own = getattr(target, "id", getattr(target, "attr", "")).lstrip("_")
        is_named = own and getattr(statement, "value", None) is unit.call and not sink.is_session
        name = changes.outer("compute", [f"{own}_step" if is_named else "gradient_step"])
        parameters = ["*" * feed.is_many + feed.name for feed in feeds.items]
        if any(feed.is_many for feed in feeds.items):
            rest = changes.local("feeds", ["feeds"])
            left, right = ", ".join(parameters), rest
            if len(parameters) == 1:
                left, right = feeds.items[0].name, f"list({rest})"
            parameters, body = [f"*{rest}"], [f"{left} = {right}", *body]
        parameters += [f"**{self._mode()}"] if feeds.has_phase else []
        lines = [*building, *self._function(name, ", ".join(parameters), body)]
        helper = changes.spelling.name(None, "helper", "array_function")
        option = ", learning_phase=True" * feeds.has_phase
        function = f"{helper}({listed(feeds.texts(feeds.items))}, {name}{option})"
        if feeds.phase_leads:
            function = f"{changes.spelling.name(None, 'phase', 'with_phase_first')}({function})"
        if unit.wrapped is not None:
            maker, names = changes.outer("maker", ["make_function"]), ", ".join(unit.wrapped)
            kept = [line for above, line in pairwise(["", *lines]) if above or line]
            lines = self._function(maker, names, [*kept, f"return {function}"])
            function = f"{maker}({names})"
        elif sink.is_session or unit.holder is not None:
            ours = changes.spelling.name(None, (unit.call, "function"), "gradient_function")
            lines.append(f"{unit.holder or ''}{ours} = {function}")
            function = (unit.holder or "") + ours
        code: Code = (function,)
        if sink.is_session:
            # A Session takes a nested list as one array, and K.function as several.
            array = f"{changes.spelling.numpy(self.slice.anchor)}.asarray("
            fed = [ast.unparse(value) if unit.feeding else value for value in unit.fed_values]
            values = [piece for value in fed for piece in (", ", array, value, ")")][1:]
            code = (f"{function}([", *values, "])" + "[0]" * self.fetches_one)
        if unit.feeding:
            changes.rewrite.add(self.source, Remove(unit.feeding.statement))
        changes.rewrite.add(self.source, Replace(unit.call, code))
        return lines
