"""What on a path would make a tape differ from tf.gradients, wherever the tape is opened."""

import ast
import re
from collections.abc import Container, Iterator, Sequence

from migrate.analysis import syntax
from migrate.analysis.entries import Analysis
from migrate.analysis.switch_effects import is_snapshot
from migrate.analysis.tf_names import MAYBE_ITS_ARGUMENT
from migrate.analysis.trace import Frame, GradientCall, Place
from migrate.analysis.values import (
    ANY_TEXT,
    DATA,
    Kind,
    Node,
    Trait,
    aliases,
    candidates,
    leaves,
    present,
    text_of,
)
from migrate.analysis.variables import is_variable
from migrate.plan import keras_layers, outside_code, results
from migrate.plan.flow import Flow, place_of
from migrate.plan.records import Finding, Refusal
from migrate.plan.runtime import may_be_tf1

_ON_THE_PATH = (
    (Trait.OVERRIDE, "RT201", "an op on the path is made under a gradient override"),
    (Trait.UNRECORDED, "RT202", "an op on the path is made where no tape records"),
    (Trait.LAZY, "RT205", "part of the forward pass runs lazily, in a generator or an iterator"),
    (Trait.NO_BACKPROP, "RT206", "a loop on the path has back_prop=False"),
)
_USE_UP_AN_ITERATOR = {"dict", "list", "sorted", "sum", "tuple"}


def refuse(analysis: Analysis, flow: Flow, enclosed: Container[Node]) -> None:
    """Raise if no tape gives this call's result."""
    call = flow.call
    if not call.is_direct or analysis.trace.callees[call.place.node] != {call.place.node}:
        raise Refusal("RT216", "the function that is called here is only known at run time")
    if call.run.patched:
        raise Refusal("RT216", "the program replaces tf.gradients", call.run.patched)
    if call.runs_late is not False:
        raise Refusal("RT205", "the call is in an iterator that is advanced in a later statement")
    if generator := next(filter(_is_advanced_later, call.frame.chain()), None):
        message = "the call is in a generator, whose inputs may change before it is advanced"
        raise Refusal("RT205", message, generator.called_in.place if generator.called_in else None)
    for trait, code, message in (
        (Trait.SYMBOLIC, "RT204", "the gradient is taken of symbolic Keras tensors"),
        (Trait.BY_NAME, "RT203", "a tensor is imported or looked up by name"),
    ):
        suspects = (*flow.behind, *flow.sources) if trait in flow.traits_behind else ()
        if found := next((n for n in suspects if trait in n.traits and n not in enclosed), None):
            raise Refusal(code, message, place_of(found))
    is_empty_list = not list(leaves([call.arguments.get("xs", DATA)], call.time))
    if not call.targets or not (call.sources or is_empty_list):
        raise Refusal("RT215", f"the {'source' if call.targets else 'target'} is not a tensor")
    are_variables = (
        {n.kind for n in candidates(node)} == {Kind.VARIABLE} for node in _targets(call)
    )
    if any(are_variables) and may_be_tf1(analysis.project, call.run):
        raise Refusal("RT215", "the target is a variable, which a tape on TF 1.15 rejects")
    for trait, code, message in _ON_THE_PATH:
        if found := flow.first_with(trait, but=enclosed):
            raise Refusal(code, message, place_of(found))
    for time, place in call.run.rewired:
        if time < call.time and any(node.time < time for node in flow.behind):
            raise Refusal("RT202", "the graph is edited after its ops are recorded", place)
    if (found := flow.first_with(Trait.REGULARIZER)) and may_be_tf1(analysis.project, call.run):
        raise Refusal("RT208", "a regularizer= penalty is part of the target", place_of(found))
    for source in flow.sources:
        if Trait.CACHED in source.traits and source.kind is Kind.VARIABLE and flow.uses[source]:
            raise Refusal("RT207", "a source variable has a caching_device", place_of(source))
        if is_snapshot(source) and may_be_tf1(analysis.project, call.run):
            message = "the source is a ref variable's value, which all its other uses share"
            raise Refusal("RT212", message, place_of(source))
        if Trait.REF in source.traits:
            raise Refusal("RT220", "a source variable has use_resource=False", place_of(source))
        if Trait.INNER in source.traits:
            message = f"the source is `.{source.label}` of an object whose code is not in sight"
            raise Refusal("RT212", message, place_of(source))
        if source.kind is Kind.UNKNOWN and results.have_hidden_paths(flow, source):
            message = "the source and the target come out of one call whose code is not in sight"
            raise Refusal("RT212", message, place_of(source))
    if (idle := results.idle_in_a_loop(flow)) and may_be_tf1(analysis.project, call.run):
        message = "a source is a loop's unused result, which gets zeros where a tape gives None"
        raise Refusal("RT212", message, place_of(idle))
    _refuse_lost_source(flow)
    _refuse_backward_names(analysis, call)


def _is_advanced_later(frame: Frame) -> bool:
    """The analysis runs a generator where it is made, which is right if it is used up there."""
    if not (frame.function and frame.caller and syntax.bindings(frame.function.node).yields):
        return False
    if frame.caller.caller is None:
        return False  # a caller out of sight may have given it anything already
    user = frame.call and frame.caller.source.index.parent[frame.call]
    return not (isinstance(user, ast.Call) and syntax.text(user.func) in _USE_UP_AN_ITERATOR)


def _may_be_a_variable(target: Node) -> bool:
    """A cast that has nothing to do hands the variable itself back."""
    casts = (node for node in candidates(target) if node.label in MAYBE_ITS_ARGUMENT)
    operands = (operand for cast in casts for operand in cast.may_be[:1])
    return is_variable(target) or any(map(_may_be_a_variable, operands))


def _targets(call: GradientCall) -> Sequence[Node]:
    """A layer that gives its weights too when a flag says so is taken to give just its output."""
    given = present(call.arguments.get("ys", DATA))
    tensors = [option for option in given if isinstance(option, Node)]
    return tensors or call.targets


def _refuse_lost_source(flow: Flow) -> None:
    """A source that seems to be plain data may be a tensor that went out of sight."""
    call = flow.call
    if DATA not in leaves([call.arguments.get("xs", DATA)], call.time, keys=False):
        return
    for node in (node for time, nodes in call.run.lost if time < call.time for node in nodes):
        if node.kind is not Kind.OBJECT and node not in flow.sources:
            message = "a source may be a tensor that was stored where it cannot be followed"
            raise Refusal("RT212", message, place_of(node))


def _refuse_backward_names(analysis: Analysis, call: GradientCall) -> None:
    scope = text_of(call.arguments.get("name")).strip(ANY_TEXT)
    pattern = re.compile(rf"(^|/)(gradients|{re.escape(scope or 'gradients')})(_\d+)?/|_grad/")
    for name, place in call.run.looked_up:
        if pattern.search(name):
            raise Refusal("RT211", "an op of the backward pass is looked up by name", place)
    for node, place in call.run.inspected:
        if any(other.gradient is call for same in aliases([node]) for other in same.inputs):
            raise Refusal("RT211", "the ops behind the result are inspected", place)
    source = call.place.source
    for text in source.index.strings if scope else ():
        if text.value == scope and isinstance(source.index.parent[text], ast.Compare):
            message = f"the name {scope!r} is matched against the names of ops"
            raise Refusal("RT211", message, Place(source, text))


def assumptions(analysis: Analysis, flow: Flow) -> Iterator[Finding]:
    """What must hold, and cannot be shown, for a tape to give this call's result."""
    call = flow.call
    inputs = outside_code.inputs(flow)
    if inputs and not outside_code.builds_forward_pass(flow):
        names = ", ".join(f"`{label}`" for label in sorted({node.label for node in inputs})[:4])
        yield Finding("RT101", f"assumes that no outside caller derives {names} from the source")
    is_opaque = (node.kind is Kind.UNKNOWN for node in (*flow.behind, *flow.sources))
    if not (flow.path or inputs or flow.sources.keys() & call.targets) and any(is_opaque):
        yield Finding("RT110", "assumes that the target does not depend on the source")
    made_unseen = (node for node in flow.sources if Trait.UNSEEN in node.traits and node.is_op)
    if unseen := flow.first_with(Trait.UNSEEN) or next(made_unseen, None):
        message = f"assumes that `{unseen.label}` makes only ops that a tape records"
        yield Finding("RT103", message, place_of(unseen))
    yield from keras_layers.assumptions(analysis.trace, flow)
    for time, place in call.run.unseen_code:
        if min((source.time for source in flow.sources), default=time) < time < call.time:
            yield Finding(
                "RT103", "assumes that the code run here computes nothing from the source", place
            )
    if not may_be_tf1(analysis.project, call.run):
        return
    if any(map(_may_be_a_variable, _targets(call))):
        yield Finding("RT112", "assumes that the target is never a variable")
    for source in flow.sources:
        if source.foreign_since is not None and source.kind is Kind.UNKNOWN:
            message = f"assumes that no outside caller passes a ref variable as `{source.label}`"
            yield Finding("RT106", message)
    for name, place in call.run.looked_up:
        if re.search(r"_\d+(:\d+)?$", name) and place.source is call.place.source:
            yield Finding("RT107", f"assumes that the op {name!r} keeps its number", place)
