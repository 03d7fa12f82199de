"""Put gradient overrides and imported graphs inside a tf.function, where a tape honours them."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from migrate.analysis import syntax, tf_names
from migrate.analysis.calls import reachable_nodes
from migrate.analysis.entries import Analysis
from migrate.analysis.reach import spelling
from migrate.analysis.trace import Run, Step
from migrate.analysis.values import Kind, Node, Trait, aliases
from migrate.plan import peek
from migrate.plan.flow import Flow
from migrate.plan.names import EVERYWHERE, Names
from migrate.plan.records import Block, Edit, Finding, Replace
from migrate.plan.runtime import may_be_tf1

_PLAIN_OPS = tf_names.ONE_NEW_TENSOR | tf_names.NO_GRADIENT | tf_names.MAYBE_ITS_ARGUMENT


@dataclass(frozen=True)
class Enclosure:
    step: Step
    node: ast.With | ast.Call


def find(analysis: Analysis, flow: Flow) -> dict[Node, Enclosure]:
    """The ops that a tape would get wrong as they stand, and right once they are enclosed."""
    run = flow.call.run
    if not flow.traits_behind & (Trait.OVERRIDE | Trait.BY_NAME):
        return {}
    if any(other.looked_up for other in analysis.trace.runs):
        return {}  # ops inside a function have no name outside it
    found = {}
    scopes: dict[Step, Enclosure | None] = {}
    for node in flow.behind:
        if node.step is None or node in flow.sources:
            continue
        if Trait.OVERRIDE in node.traits and node in flow.path:
            if node.step not in scopes:
                scopes[node.step] = _override(analysis, run, node.step)
            if enclosure := scopes[node.step]:
                found[node] = enclosure
        elif (
            node.label == "import_graph_def"
            and isinstance(node.at, ast.Call)
            and _input_map(node.at)
        ):
            found[node] = Enclosure(node.step, node.at)
    sparse = _gathered(flow) if found and may_be_tf1(analysis.project, run) else ()
    return {node: enclosure for node, enclosure in found.items() if node not in sparse}


def _gathered(flow: Flow) -> list[Node]:
    """What gets a sparse gradient, which on TF 1.15 cannot go back into a function."""
    found = [n for op in flow.path if op.label in ("gather", "embedding_lookup") for n in op.inputs]
    passed_on = (n for node in aliases(found) if node.label == "identity" for n in node.inputs)
    return aliases([*found, *passed_on])


def _input_map(call: ast.Call) -> ast.expr | None:
    """The argument, if the import takes all that it needs from it and returns only tensors."""
    names = ("graph_def", "input_map", "return_elements")
    given = dict(zip(names, call.args, strict=False)) | {k.arg: k.value for k in call.keywords}
    wanted = given.get("return_elements")
    elements = wanted.elts if isinstance(wanted, (ast.List, ast.Tuple)) else []
    are_tensors = all(":" in str(getattr(element, "value", "")) for element in elements)
    return given.get("input_map") if elements and are_tensors else None


def _scope_call(statement: ast.stmt) -> ast.Attribute | None:
    for item in statement.items if isinstance(statement, ast.With) else ():
        function = getattr(item.context_expr, "func", None)
        if isinstance(function, ast.Attribute) and function.attr == "gradient_override_map":
            return function
    return None


def _override(analysis: Analysis, run: Run, step: Step) -> Enclosure | None:
    scopes = [outer for outer in step.chain() if _scope_call(outer.statement)]
    if (
        len(scopes) != 1
        or "escaped override" in run.keywords_seen
        or closes_over_tensors(run, step)
    ):
        return None
    scope, source = scopes[0], scopes[0].frame.source
    statement = scope.statement
    assert isinstance(statement, ast.With)
    # With several results, feeding one would no longer reach the others.
    is_simple = len(statement.items) == 1 and len(_assigned(statement)) <= 1
    is_simple &= source.document.starts_line(statement)
    for part in statement.body:
        targets = part.targets if isinstance(part, ast.Assign) else []
        is_result = isinstance(part, ast.Return) and isinstance(part.value, (ast.Call, ast.BinOp))
        is_simple &= is_result or (bool(targets) and all(isinstance(t, ast.Name) for t in targets))
        for call in (node for node in ast.walk(part) if isinstance(node, ast.Call)):
            name = (spelling(source, call.func) or "").rpartition(".")[2]
            is_op = name in _PLAIN_OPS and not name.startswith("placeholder")
            is_simple &= analysis.trace.callees[call] == {None} and (is_op or not name)
    function = scope.frame.function
    if function:  # a caller that was not run could not be checked
        users = analysis.project.containing(getattr(function.node, "name", ""))
        is_simple &= not analysis.project.is_library(source) and set(users) <= set(run.sources)
    steps = analysis.trace.steps[statement]
    if is_simple and all(_is_self_contained(analysis, run, other) for other in steps):
        return Enclosure(scope, statement)
    return None


def closes_over_tensors(run: Run, step: Step) -> bool:
    """A function's backward pass cannot use tensors from outside it."""
    for function in run.gradient_functions:
        moment = peek.Moment(function.closure, step.end)
        names = (node for node in ast.walk(function.node) if isinstance(node, ast.Name))
        outer = (name for name in names if name.id not in syntax.bindings(function.node).local)
        if reachable_nodes(
            [value for name in outer for value in peek.look(name, moment) or ()], step.end
        ):
            return True
    return False


def _assigned(statement: ast.stmt) -> list[str]:
    stored = (n for n in ast.walk(statement) if isinstance(getattr(n, "ctx", None), ast.Store))
    return list(dict.fromkeys(node.id for node in stored if isinstance(node, ast.Name)))


def _rebound(statement: ast.With) -> list[str]:
    """The names that the body reads before it assigns them."""
    assigned, done, found = _assigned(statement), set(), []
    for part in statement.body:
        loads = (n for n in ast.walk(part) if isinstance(getattr(n, "ctx", None), ast.Load))
        found += [
            n.id for n in loads if isinstance(n, ast.Name) and n.id in assigned and n.id not in done
        ]
        done.update(_assigned(part))
    return list(dict.fromkeys(found))


def _is_self_contained(analysis: Analysis, run: Run, step: Step) -> bool:
    """Only tensors go in and out, and nothing else refers to what is made inside."""
    statement, environment = step.statement, step.within.environment
    assert isinstance(statement, ast.With)
    crossing = [(name, step.end) for name in _assigned(statement) if step.completed]
    crossing += [(name, step.start) for name in _rebound(statement)]
    values = (environment.scope.get(name, time) for name, time in crossing)
    sources = (source for call in analysis.trace.calls for source in call.sources)
    function = _scope_call(statement)
    assert function is not None
    graph = function.value
    is_default = (
        isinstance(graph, ast.Call)
        and (syntax.dotted(graph.func) or [""])[-1] == "get_default_graph"
    )
    return (
        all(getattr(value, "kind", None) is Kind.TENSOR for value in values)
        and not any(step.start < node.time < step.end for node in (*run.variables, *sources))
        and (is_default or peek.look(graph, peek.Moment(environment, step.start)) == [step.graph])
    )


def assumptions(enclosure: Enclosure) -> Iterator[Finding]:
    if isinstance(enclosure.node, ast.Call):
        message = "assumes that the imported graph is frozen, and that input_map feeds all of it"
        yield Finding("RT111", message, enclosure.step.place)


def edits(enclosure: Enclosure, names: Names) -> Iterator[Edit]:
    step, node = enclosure.step, enclosure.node
    source, tensorflow = step.frame.source, names.tensorflow(step)
    if isinstance(node, ast.Call):
        given = _input_map(node)
        assert given is not None
        name = names.fresh(source, node, ["input_map"], (node.lineno, node.lineno))
        yield Replace(
            node,
            (f"{tensorflow}.function(lambda {name}: ", node, ", autograph=False)(", given, ")"),
        )
        yield Replace(given, (name,))
        return
    function = _scope_call(node)
    assert function is not None
    if not isinstance(function.value, ast.Call):
        yield Replace(function.value, (f"{names.compat_v1(source, step)}.get_default_graph()",))
    name = names.fresh(source, node, ["with_gradient_override"], EVERYWHERE)
    call = f"{name}({', '.join(_rebound(node))})"
    results = ", ".join(_assigned(node))
    returns = isinstance(node.body[-1], ast.Return)
    yield Block(
        step.within.statements,
        step.index,
        step.index + 1,
        f"def {call}:",
        prelude=(
            "# A tape honours a gradient override only inside a tf.function.",
            f"@{tensorflow}.function(autograph=False)",
        ),
        following=("", f"return {call}")
        if returns
        else (f"\treturn {results}", "", f"{results} = {call}"),
    )
