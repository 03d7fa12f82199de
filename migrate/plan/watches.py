"""Find an expression for each source, and a place to watch it before its first use."""

import ast
from collections.abc import Iterator
from functools import cached_property

from migrate.analysis import graph_state, syntax, variables
from migrate.analysis.entries import Analysis
from migrate.analysis.heap import Value
from migrate.analysis.trace import Frame, Step
from migrate.analysis.values import Box, Kind, Node, Trait, aliases, candidates
from migrate.plan import arguments, peek, regions, routes, watchable
from migrate.plan.flow import place_of
from migrate.plan.peek import Moment
from migrate.plan.records import Refusal
from migrate.plan.tapes import Form, Recording, Tape, Use, Watch, hops
from migrate.plan.watchable import Validity


class StartEarlier(Exception):
    """The block has to hold this step as well."""

    def __init__(self, step: Step) -> None:
        super().__init__()
        self.step = step


def add_watches(analysis: Analysis, tape: Tape, use: Use, validity: Validity) -> None:
    for frame, steps in use.frames.items():
        own = {
            id(step.within.statements): step
            for step in (steps or [use.step])[0].chain()
            if step.frame is frame
        }
        recording = next(r for r in tape.recordings if id(r.region.statements) in own)
        start = own[id(recording.region.statements)].within.steps[recording.region.first]
        _Solver(analysis, tape, use, recording, start, validity).solve()


class _Solver:
    """The watches that one execution of one block needs."""

    def __init__(
        self,
        analysis: Analysis,
        tape: Tape,
        use: Use,
        recording: Recording,
        start: Step,
        validity: Validity,
    ) -> None:
        self.analysis, self.tape, self.use = analysis, tape, use
        self.checker = watchable.Checker(analysis, use, start, validity)
        self.recording, self.start, self.flow = recording, start, use.flow
        self.moment = Moment(start.within.environment, start.start)
        self.frame: Frame = start.frame
        self.visited: set[tuple[Node, bool]] = set()

    def solve(self) -> None:
        used = [source for source in self.flow.sources if self._uses(source)]
        self._uncache([source for source in used if source.kind is Kind.VARIABLE])
        if self.use.form is Form.KEPT and not used:
            return
        whole = arguments.expressions(self.use.site)["xs"]
        if self._own_nodes(whole) is not None:
            pieces = peek.parts(whole) if isinstance(whole, (ast.List, ast.Tuple)) else [whole]
            for piece in pieces:
                self._watch_at_start(self._text(piece))
            return
        if holder := self._holder_of(whole):
            self._watch_at_start(holder)
            return
        for root in self.flow.call.sources:
            if any(map(self._uses, self._same(root))):
                self._need(root, [])

    def _holder_of(self, sources: ast.expr) -> str | None:
        """For `xs[i]`, the container: it holds the sources, whatever the index is."""
        if not isinstance(sources, ast.Subscript) or self.use.form is Form.KEPT:
            return None
        holders, text = peek.look(sources.value, self.moment), self._text(sources.value)
        are_lists = holders and all(isinstance(b, Box) and not b.default for b in holders)
        is_steady = are_lists and self._own_nodes(sources.value) is not None
        return text if is_steady and self.checker.accepts(text, self.start, False) else None

    def _uncache(self, sources: list[Node]) -> None:
        """Keep RNNs and loops from caching the sources, also where they are only reused here."""
        run = self.flow.call.run
        made = run.variables[: self.flow.call.variables_so_far]
        cached = [variable for variable in made if Trait.CACHED_BY_LOOP in variable.traits]
        found = set(sources)
        for source in sources if cached and "reuse" in run.keywords_seen else ():
            found.update(variables.twins(source, [v for v in cached if v not in found]))
        body = set(self.recording.region.body)
        for variable in cached:
            if variable not in found or graph_state.differ(variable.graph, sources[0].graph):
                continue
            self.recording.uncaches_new_variables = True
            # An earlier execution of this same block has had the creator too.
            steps = variable.step.chain() if variable.step else ()
            is_covered = not body.isdisjoint(step.statement for step in steps)
            message = "a graph loop caches a source variable"
            if self.use.form is Form.KEPT and not is_covered:
                raise Refusal("RT207", message, place_of(variable))
            if variable.time > self.start.start or not is_covered:
                self._require_birth_inside(variable, "RT207", message)

    def _text(self, node: ast.expr) -> str:
        text = self.use.site.source.document.source(node)
        return ast.unparse(node) if "\n" in text or "\r" in text else text

    def _same(self, node: Node) -> list[Node]:
        found = aliases([node])
        return found + [twin for other in found for twin in self.flow.twins.get(other, ())]

    def _uses(self, node: Node) -> list[tuple[int, Step]]:
        """When and where this block first computes with the node."""
        found = [(op.time, op.step) for op in self.flow.uses.get(node, ()) if op.step]
        if self.use.form is Form.KEPT:
            found = [use for use in found if use[1] in self.use.frames[self.frame]]
        if node in self._targets:
            found.append((self.flow.call.time, self.use.step))
        return found

    @cached_property
    def _targets(self) -> set[Node]:
        return {member for target in self.flow.call.targets for member in aliases([target])}

    def _need(self, node: Node, inherited: list[tuple[int, Step]]) -> None:
        if (node, bool(inherited)) in self.visited and not inherited:
            return
        self.visited.add((node, bool(inherited)))
        is_automatic = node.kind is Kind.VARIABLE and (
            node.trainable or all(member.trainable for member in candidates(node))
        )
        if not (is_automatic and self.use.form is Form.KEPT):
            text = self._held_at_start(node, search=not is_automatic)
            if text:
                return self._watch_at_start(text)
        if is_automatic:
            self.tape.watches_variables = True
            return None
        uses = inherited + self._uses(node)
        if uses and not self._watch_inside(node, uses):
            if node.is_op or not node.may_be:
                self._watch_when_made(node)
            else:
                for member in node.may_be:
                    self._need(member, uses)
                return None
        for other in (*node.may_be, *self.flow.twins.get(node, ())):
            if any(map(self._uses, self._same(other))):
                self._need(other, [])
        return None

    def _watch_at_start(self, text: str) -> None:
        if text not in self.recording.watches:
            self.recording.watches.append(text)

    def _own_nodes(self, node: ast.expr) -> list[Value] | None:
        """What a piece of the call's own source argument holds, if it does so at the start too."""
        call = self.flow.call
        if call.place.source is not self.frame.source:
            return None
        early, late = (
            peek.look(node, self.moment),
            peek.look(node, Moment(call.environment, call.time)),
        )
        if early is None or early != late:
            return None
        held = peek.snapshot(early, self.moment.time)
        is_variable = any(getattr(leaf, "kind", None) is Kind.VARIABLE for leaf in held)
        if held != peek.snapshot(late, call.time) or (is_variable and self.use.form is Form.KEPT):
            return None
        return held if self.checker.accepts(self._text(node), self.start, False, own=True) else None

    @cached_property
    def _own_pieces(self) -> dict[Value, str]:
        found: dict[Value, str] = {}
        pending = peek.parts(arguments.expressions(self.use.site)["xs"])
        for piece in pending:
            held = self._own_nodes(piece)
            pending += peek.parts(piece) if held is None else []
            found = dict.fromkeys(held or (), self._text(piece)) | found
        return found

    def _held_at_start(self, node: Node, search: bool) -> str | None:
        if node in self._own_pieces:
            return self._own_pieces[node]
        names = self._names_at_start
        found = [*names.get(self._token(node), ()), *(names.get(node, ()) if search else ())]
        return next((text for text in found if self.checker.accepts(text, self.start, False)), None)

    def _token(self, node: Node) -> object:
        """What identifies a list that is sure to hold the node whenever it is a source."""
        given = self.flow.call.arguments.get("xs")
        if node.origin is None and isinstance(given, Box) and node in self.flow.call.sources:
            return Moment(self.moment.environment, self.flow.call.time).contents(given).token
        return node.origin

    @cached_property
    def _names_at_start(self) -> dict[object, list[str]]:
        return watchable.names(self.moment)

    def _watch_inside(self, node: Node, uses: list[tuple[int, Step]]) -> bool:
        for step, after in self._anchors(node, uses):
            moment = Moment(step.within.environment, step.end if after else step.start)
            for text in watchable.names(moment).get(node, ()):
                if self.checker.accepts(text, step, after) and self._place(step, after, text):
                    return True
        return False

    def _anchors(self, node: Node, uses: list[tuple[int, Step]]) -> Iterator[tuple[Step, bool]]:
        """Places that every use comes after: right after the birth, or right before the first."""
        deadline = min(time for time, _ in uses)
        births = list(node.step.chain())[::-1] if node.step else []
        for step in births:
            jumps = any(isinstance(node, ast.stmt) for node in syntax.exits(step.statement))
            if step.completed and step.end < deadline and not jumps:
                yield step, True
        if within := regions.common_pass(step for _, step in uses):
            yield (
                next(s for s in min(uses, key=lambda use: use[0])[1].chain() if s.within is within),
                False,
            )

    def _place(self, step: Step, after: bool, text: str) -> bool:
        document = step.frame.source.document
        siblings = step.within.statements
        on_own_line = document.ends_line(step.statement) if after else True
        if not (
            on_own_line
            and document.starts_line(step.statement)
            and document.starts_line(siblings[0])
        ):
            return False
        if not self._is_inside(step):
            if step.start > self.start.start or regions.common_pass([step, self.start]) is None:
                return False
            raise StartEarlier(step)
        carriers = hops(step.frame, self.frame)
        if carriers and self.use.form is Form.KEPT:
            return False
        if step.frame.environment is not step.within.environment:
            return False  # a class body
        try:
            for frame in carriers:
                routes.check_carries(self.analysis, frame)
        except Refusal:
            return False
        watch = Watch(step, after, text, carriers, self.recording)
        self.tape.inner_watches.append(watch)
        return True

    def _is_inside(self, step: Step) -> bool:
        region = self.recording.region
        tops = (s for s in step.chain() if s.within is self.start.within)
        return any(region.first <= top.index < region.end for top in tops)

    def _watch_when_made(self, node: Node) -> None:
        # A Keras layer makes its variables under init_scope, where a watch has no effect.
        is_out_of_reach = node.kind is not Kind.VARIABLE or Trait.WEIGHTS in node.traits
        if is_out_of_reach or self.use.form is Form.KEPT:
            message = "a source has no name between where it is made and its first use"
            raise Refusal("RT212", message, place_of(node))
        self._require_birth_inside(node, "RT212", "a frozen source variable has no name in time")
        self.recording.watches_new_variables = True

    def _require_birth_inside(self, variable: Node, code: str, message: str) -> None:
        """A variable creator sees only what is made in its block, in the default graph."""
        if variable.step is None or graph_state.differ(variable.graph, self.start.graph):
            raise Refusal(code, message, place_of(variable))
        if variable.step not in self.use.recorded and not self._is_inside(variable.step):
            raise StartEarlier(variable.step)
