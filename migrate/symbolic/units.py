"""A unit is one slice with the gradients in it, and the place where it runs again.

A *function* unit stands in for a K.function, or for a run of Keras's own session. A *graph* unit
builds the gradient in the graph, on the old inputs, for code that keeps its Session.
"""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from migrate.analysis.syntax import INTERPOLATED, is_plain
from migrate.analysis.trace import GradientCall, Place, Step
from migrate.analysis.values import Kind, Node, present
from migrate.plan.records import Finding, Refusal
from migrate.plan.regions import Region
from migrate.symbolic import anchors, dominance
from migrate.symbolic.facts import MAY_BE_INNER, ROOT, Facts, Read, Sink, Sort, during, items_at
from migrate.symbolic.feeds import Feeds
from migrate.symbolic.handover import Hop
from migrate.symbolic.hoisting import Hoister
from migrate.symbolic.slicing import Part, Slice, Slicer, expression_part

_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return, ast.For)
_CONDITIONAL = (ast.ListComp, ast.DictComp, ast.IfExp, ast.BoolOp)
_OUT_OF_REACH = (ast.GeneratorExp, ast.SetComp, ast.Lambda, ast.ClassDef, *INTERPOLATED)


@dataclass
class Recording:
    """A tape around statements that stay where they are."""

    region: Region
    hops: list[Hop]
    watched: list[str] = field(default_factory=list)
    is_persistent: bool = False
    resumed: Region | None = None
    """The ops in the function of the call, if the tape has stopped by then."""
    hoists_target: bool = False


@dataclass(eq=False)
class Unit:
    call: ast.expr
    """The K.function, the session.run, the gradient call of a graph unit, or for a supplier the
    place where its tensor is passed or read."""
    slice: Slice
    gradients: list[GradientCall]
    sink: Sink | None = None
    feeds: Feeds | None = None
    fed_values: list[ast.expr] = field(default_factory=list)
    """For a session.run, the arrays."""
    feeding: Step | None = None
    """The statement before it, if that only gives the feed_dict a name."""
    holder: str | None = None
    """If the function is made ahead of the call, what precedes its name: nothing, or `self.`."""
    returned: ast.expr | None = None
    """If the call is of a function that ends in the K.function, the latter's outputs."""
    wrapped: list[str] | None = None
    """If the call is conditional or in a comprehension, the names that the latter binds."""
    recording: Recording | None = None
    """Set if nothing runs again. The slice is then empty."""
    supplier: Unit | None = None
    """The share of another function, which computed a tensor for this one."""
    supplies: Unit | None = None
    lookups: dict[ast.expr, Part] = field(default_factory=dict)
    """Calls such as `predict()`, which stay where they were: they cannot be traced."""
    model_calls: list[Read] = field(default_factory=list)
    """The program's own calls of models, where the learning phase is fed."""
    override: str = ""
    """The gradient override that the model is built under."""
    wanted: list[Node] = field(default_factory=list)
    """What it takes from the model, and what it gives."""
    behind: dict[Node, None] = field(default_factory=dict)
    """All that goes into it, layers and models included."""
    assumptions: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)

    @property
    def place(self) -> Place:
        return Place(self.slice.frame.source, self.call)

    @property
    def has_tape(self) -> bool:
        """Of a unit and its supplier, only one takes the gradients."""
        if self.is_in_graph:
            return not self.supplies
        return any(self.slice.part_at(call.time) for call in self.gradients)

    @property
    def is_in_graph(self) -> bool:
        return self.sink is None


def arguments_of(call: ast.Call, names: tuple[str, ...], place: Place) -> dict[str, ast.expr]:
    given = dict(zip(names, call.args, strict=False)) | {
        k.arg or "": k.value for k in call.keywords
    }
    if any(isinstance(arg, ast.Starred) for arg in call.args) or not given.keys() <= {*names}:
        raise Refusal("RT215", "the arguments do not fit the function's signature", place)
    return given


def target_and_source(call: GradientCall) -> tuple[ast.expr, ast.expr, dict[str, ast.expr]]:
    assert isinstance(call.place.node, ast.Call)
    given = arguments_of(call.place.node, call.parameters, call.place)
    if not given.keys() >= {*call.parameters[:2]}:
        raise Refusal("RT215", "the arguments do not fit the function's signature", call.place)
    return given.pop(call.parameters[0]), given.pop(call.parameters[1]), given


def require_plain_place(
    step: Step | None, call: ast.Call, what: str, barred: tuple[type, ...] = _CONDITIONAL
) -> Step:
    assert step is not None
    source, statement = step.frame.source, step.statement
    index = source.index
    if not dominance.is_within(index, call, statement):
        raise Refusal("RT233", f"{what} is inside a lambda")
    around = [parent for _, parent in dominance.lineage(index, call)]
    if (
        not isinstance(statement, _SIMPLE)
        or not source.document.starts_line(statement)
        or any(isinstance(node, (*barred, *_OUT_OF_REACH)) for node in around)
    ):
        message = f"{what} is not in a plain statement on a line of its own"
        raise Refusal("RT233", message, Place(source, call))
    return step


def _wrapped(step: Step, call: ast.Call) -> list[str] | None:
    lineage = dominance.lineage(step.frame.source.index, call)
    around = [pair for pair in lineage if isinstance(pair[1], _CONDITIONAL)]
    clauses: list[ast.comprehension] = []
    for child, parent in around:
        own = getattr(parent, "generators", [])
        clauses += own[: own.index(child)] if child in own else own
        if child in own[1:] or any(call in ast.walk(test) for c in own for test in c.ifs):
            raise Refusal("RT233", "it is evaluated in a comprehension's clause", step.place)
    bound = {dominance.path_of(name) for c in clauses for name in dominance.stored_by(c)}
    used = {node.id for node in ast.walk(call) if isinstance(node, ast.Name)}
    return sorted(bound & used) if around else None


def function_unit(facts: Facts, sink: Sink) -> Unit:
    step = require_plain_place(sink.step, sink.call, "the call that evaluates the gradient", ())
    place = Place(step.frame.source, sink.call)
    values: list[ast.expr] = []
    feeding = None
    if sink.is_session:
        outputs, feed = _session_arguments(sink, place)
        feeding = _naming_statement(facts, sink, feed)
        inputs, values = _feed_items(
            getattr(feeding.statement, "value", None) if feeding else feed, place
        )
    else:
        given = arguments_of(sink.call, ("inputs", "outputs", "updates", "name"), place)
        if ast.unparse(given.get("updates", ast.Constant(None))) not in ("None", "[]"):
            raise Refusal("RT233", "the function also runs updates", place)
        if not given.keys() >= {"inputs", "outputs"}:
            raise Refusal("RT215", "the arguments do not fit the function's signature", place)
        outputs, inputs = given["outputs"], [given["inputs"]]
        if caller := anchors.in_caller(facts, sink):
            return _unit_in_caller(facts, sink, caller, inputs[0], outputs)
    # A comprehension has several laps in one statement.
    lap = replace(step, start=(feeding or step).start, end=sink.time + 1)
    feeds = Feeds(facts, lap, inputs, is_list=not sink.is_session)
    anchor, holder = anchors.where_built(facts, sink, lap.start, outputs, inputs)
    found = Slicer(facts, anchor, [expression_part(facts, outputs, lap, anchor)], ROOT).run()
    unit = Unit(sink.call, found, _gradients(sink, found), sink, feeds, values, feeding, holder)
    unit.wrapped = _wrapped(step, sink.call) if holder is None else None
    for node in (node for part in found.statements for node in ast.walk(part.node)):
        if isinstance(node, ast.Name) and node.id in (unit.wrapped or ()):
            message = f"`{node.id}` is something else in the comprehension"
            raise Refusal("RT233", message, place._replace(node=node))
    return unit


def _gradients(sink: Sink, found: Slice) -> list[GradientCall]:
    return [call for call in sink.run.calls if found.part_at(call.time)]


def _unit_in_caller(
    facts: Facts, sink: Sink, call: ast.Call, inputs: ast.expr, outputs: ast.expr
) -> Unit:
    """The function that made a K.function of its caller's tensors now gives them back."""
    step = require_plain_place(sink.step.frame.called_in, call, "the call that passes the loss")
    final = expression_part(facts, call, step, step)
    found = Slicer(
        facts, step, [final], ROOT, expression_part(facts, inputs, sink.step, step)
    ).run()
    feeds = Feeds(facts, sink.step, [inputs], True, as_in_caller(facts, found, final))
    return Unit(call, found, _gradients(sink, found), sink, feeds, returned=outputs)


def as_in_caller(facts: Facts, found: Slice, call: Part) -> Callable[[Read], str]:
    """Spells what is read during a call so that it can stand before that call."""
    return lambda read: Hoister(facts, found, read, call).run(keyed=False).value


def _session_arguments(sink: Sink, place: Place) -> tuple[ast.expr, ast.expr | None]:
    """The fetches and the feed_dict, of `session.run` or `tensor.eval`."""
    called = sink.call.func
    if isinstance(called, ast.Attribute) and called.attr == "eval":
        given = arguments_of(sink.call, ("feed_dict", "session"), place) | {"fetches": called.value}
    else:
        given = arguments_of(sink.call, ("fetches", "feed_dict"), place)
    for fetches in present(sink.outputs):
        listed = items_at(fetches, sink.time) if getattr(fetches, "kind", None) is list else None
        items = listed.values if listed else [fetches]
        is_flat = all(isinstance(n, Node) and n.kind is not Kind.OBJECT for n in items)
        if not is_flat and sink.function.startswith("keras."):
            raise Refusal("RT233", "the fetches are not one tensor or a flat list", place)
    return given["fetches"], given.get("feed_dict")


def _naming_statement(facts: Facts, sink: Sink, feed: ast.expr | None) -> Step | None:
    """The `feed = {...}` just before the run, if the run can take its place."""
    step, source = sink.step, sink.step.frame.source
    before = step.within.steps[step.index - 1] if step.index else None
    if not (isinstance(feed, ast.Name) and before and isinstance(before.statement, ast.Assign)):
        return None
    statement, home = before.statement, source.index.function(feed) or source.document.tree
    uses = {node for node in ast.walk(home) if isinstance(node, ast.Name) and node.id == feed.id}
    is_alone = source.document.starts_line(statement) and source.document.ends_line(statement)
    is_next = _wrapped(step, sink.call) is None and not during(facts.effects, step.start, sink.time)
    return before if uses == {*statement.targets, feed} and is_alone and is_next else None


def _feed_items(feed: ast.expr | None, place: Place) -> tuple[list[ast.expr], list[ast.expr]]:
    if not isinstance(feed, ast.Dict) or None in feed.keys:
        raise Refusal("RT233", "the feed_dict is not written out in the call or just before", place)
    pairs = [(key, value) for key, value in zip(feed.keys, feed.values, strict=True) if key]
    # The phase goes last, unless its value would then be computed in another order.
    pairs.sort(key=lambda pair: "learning_phase" in ast.unparse(pair[0]) and is_plain(pair[1]))
    return [key for key, _ in pairs], [value for _, value in pairs]


def graph_unit(facts: Facts, call: GradientCall) -> Unit:
    assert isinstance(call.place.node, ast.Call)
    step = require_plain_place(call.step, call.place.node, "the call")
    for node in call.sources:
        if str(facts.positions.get(node, (None, None))[1]).startswith(MAY_BE_INNER):
            raise Refusal("RT233", "the source may be an input of the model, or of a layer in it")
    finals = [expression_part(facts, node, step, step) for node in target_and_source(call)[:2]]
    found = Slicer(facts, step, finals, Sort.LAYER).run()
    for inner in call.run.calls:
        if found.part_at(inner.time):
            raise Refusal("RT233", "the target is computed from another gradient", inner.place)
    for binding in found.bindings.values():
        place = Place(binding.step.frame.source, binding.call)
        raise Refusal("RT233", "the model is built on a computed tensor", place)
    return Unit(call.place.node, found, [call])
