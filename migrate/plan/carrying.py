"""Pass a tape down to the functions that need it: their parameters and every call on the way."""

import ast
from collections.abc import Iterator

from migrate.analysis import syntax
from migrate.analysis.entries import Analysis, Site
from migrate.analysis.project import Source
from migrate.analysis.reach import is_public
from migrate.analysis.trace import Entered, Frame, Place
from migrate.plan import loop_bodies
from migrate.plan.names import EVERYWHERE, Names
from migrate.plan.records import AddArgument, AddParameter, Finding, Plan, Refusal, Replace

WISHES = ("tape", "gradient_tape")


class Carrier:
    def __init__(self, analysis: Analysis, plan: Plan, names: Names) -> None:
        self.analysis, self.plan, self.names = analysis, plan, names
        self.takers: dict[ast.FunctionDef, Source] = {}
        self.parameter = ""
        self.passes: dict[ast.expr, tuple[Frame, str]] = {}
        """The calls that pass the tape, and the names of loop bodies that are wrapped to."""

    def declare(self, routes: list[tuple[Site, list[Frame]]]) -> None:
        """Find every function that gains the parameter, and one name that suits them all."""
        for site, frames in routes:
            for function, source in (pair for frame in frames for pair in self._family(frame)):
                self.takers[function] = source
                self._note_api_change(site, source, function)
        used = {name for function in self.takers for name in syntax.Index(function).names}
        self.parameter = next(
            name for name in (*WISHES, "recording_tape", "retape_tape") if name not in used
        )
        for function, source in self.takers.items():
            self.names.fresh(source, function.body[0], [self.parameter], EVERYWHERE)

    def _family(self, frame: Frame) -> Iterator[tuple[ast.FunctionDef, Source]]:
        """The functions that the frame's call may reach."""
        assert frame.function is not None
        trace = self.analysis.trace
        for callee in trace.callees[frame.call] if frame.call else [frame.function.node]:
            assert isinstance(callee, ast.FunctionDef)
            source = trace.frames[callee][0].source
            yield callee, source
            yield from self._overrides(source, callee)

    def homes(self, frame: Frame) -> list[Source]:
        """The files that change if the tape is passed to this frame."""
        return [source for _, source in self._family(frame)]

    def _note_api_change(self, site: Site, source: Source, function: ast.FunctionDef) -> None:
        if function in self.analysis.open_functions or is_public(
            self.analysis.project, source, function
        ):
            message = (
                f"API change: `{function.name}` gains a tape parameter. Callers out of sight must"
                " open a persistent tape, watch the sources, build the forward pass and make the"
                " call in its block, and pass the tape"
            )
            self.plan.assume(site, Finding("RT102", message, Place(source, function)))

    def _overrides(
        self, source: Source, method: ast.FunctionDef
    ) -> Iterator[tuple[ast.FunctionDef, Source]]:
        owner = source.index.parent[method]
        if not isinstance(owner, ast.ClassDef) or method.name == "__init__":
            return
        family = [owner]
        for cls in family:
            for subclass, home in self.analysis.reach.subclasses.get(cls, []):
                family += [subclass] * (subclass not in family)
                for other in subclass.body:
                    if isinstance(other, ast.FunctionDef) and other.name == method.name:
                        yield other, home

    def carry(self, frames: list[Frame], tape: str | None) -> None:
        """Hand the tape along the frames, innermost first. None if it comes from outside."""
        for frame in frames:
            call: ast.expr | None = frame.call
            if frame.entered is Entered.LOOP_BODY:
                call = loop_bodies.callback(self.analysis.trace.runs, frame)
            if call is None or frame.caller is None:
                continue
            value = tape if frame is frames[-1] and tape else self.parameter
            if self.passes.setdefault(call, (frame, value))[1] != value:
                place = Place(frame.caller.source, call)
                raise Refusal(
                    "RT213", "two different tapes would have to go through one call", place
                )

    def is_optional(self, function: ast.AST) -> bool:
        """Whether some caller, run or not, passes no tape."""
        assert isinstance(function, ast.FunctionDef)
        source = self.takers[function]
        owner = source.index.parent[function]
        is_special = function.name.startswith("__") and isinstance(owner, ast.ClassDef)
        name = owner.name if isinstance(owner, ast.ClassDef) and is_special else function.name
        for other in self.analysis.project.importers_with(source, name):
            if not other.parsed:
                return True
            for node in other.index.reads.get(name, []):
                is_import = isinstance(node, ast.alias) and not node.asname
                if not is_import and {node, other.index.parent[node]}.isdisjoint(self.passes):
                    return True
        return any(
            f.call and f.call not in self.passes for f in self.analysis.trace.frames[function]
        )

    def may_be_missing(self, function: ast.AST) -> bool:
        """Whether the parameter can be None, here or further up."""
        seen, pending = {function}, [function]
        for current in pending:
            if self.is_optional(current):
                return True
            for frame in self.analysis.trace.frames[current]:
                caller = frame.caller and frame.caller.function
                if caller and caller.node in self.takers and caller.node not in seen:
                    seen.add(caller.node)
                    pending.append(caller.node)
        return False

    def finish(self) -> None:
        for function, source in self.takers.items():
            optional = bool(function.args.defaults) or self.is_optional(function)
            self.plan.add(source, AddParameter(function, self.parameter, optional))
        for call, (frame, value) in self.passes.items():
            assert frame.caller is not None
            if isinstance(call, ast.Call):
                self.plan.add(frame.caller.source, AddArgument(call, self.parameter, value))
            else:
                wrapped = loop_bodies.with_argument(call, frame, self.parameter, value)
                self.plan.add(frame.caller.source, Replace(call, wrapped))
