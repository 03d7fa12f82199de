"""Choose a variable's kind where it is declared, with use_resource=."""

import ast
from collections.abc import Iterable, Iterator
from functools import lru_cache

from migrate.analysis import variables
from migrate.analysis.project import Project
from migrate.analysis.reach import spelling
from migrate.analysis.trace import Place, Run
from migrate.analysis.values import Node, Trait
from migrate.plan.records import AddArgument

_ONLY_IN_TF1 = ("Session", "InteractiveSession", "placeholder", "get_variable", "contrib")


def find(project: Project, run: Run, variable: Node) -> Place | None:
    """The call that declares the variable, if the argument can be added to it."""
    call = variable.at
    if not isinstance(call, ast.Call) or not project.may_change(variable.source):
        return None
    name = spelling(variable.source, call.func) or ""
    # TF 2's own Variable takes no such argument.
    takes_it = name.endswith((".get_variable", ".compat.v1.Variable")) or (
        name == "tensorflow.Variable" and _runs_only_on_tf1(run)
    )
    is_plain = len(call.args) <= 4 and not any(isinstance(arg, ast.Starred) for arg in call.args)
    is_plain &= all(keyword.arg not in (None, "use_resource") for keyword in call.keywords)
    return Place(variable.source, call) if takes_it and is_plain else None


@lru_cache(maxsize=4)
def _runs_only_on_tf1(run: Run) -> bool:
    return any(
        spelling(source, read) == f"tensorflow.{word}"
        for source in run.sources
        for word in filter(source.contains, _ONLY_IN_TF1)
        for read in source.index.reads.get(word, ())
    )


def namesakes(run: Run, given: Iterable[Node]) -> Iterator[Node]:
    """The variables, and then those that a reusing scope may have made the same ones."""
    shared = {}
    for variable in given:
        yield variable
        if Trait.SHARED in variable.traits and "reuse" in run.keywords_seen:
            shared[variable.label, variable.trainable, variable.graph] = variable
    for variable in shared.values():
        yield from variables.twins(variable, run.variables)


def edit(declaration: Place, resource: bool) -> AddArgument:
    assert isinstance(declaration.node, ast.Call)
    return AddArgument(declaration.node, "use_resource", str(resource))
