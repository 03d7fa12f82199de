"""Names for what a rewrite adds to one file, and how the file spells Keras and TensorFlow."""

import ast
from collections.abc import Hashable, Iterable
from functools import cache
from itertools import chain, count

from migrate.analysis import syntax, tf_names
from migrate.analysis.project import Source
from migrate.analysis.trace import Step
from migrate.analysis.values import External, present


class Spelling:
    def __init__(self, source: Source, taken: Iterable[str]) -> None:
        self.source = source
        self.imports: dict[str, None] = {}
        self._taken = set(taken)
        self._given: dict[Hashable, dict[Hashable, str]] = {}

    def name(self, home: ast.AST | None, purpose: Hashable, *wishes: str) -> str:
        """The same new name each time for one purpose. `home` is a function, or else the file."""
        given = self._given.setdefault(home, {})
        if purpose not in given:
            used = _names_in(home) if home else {*self.source.index.names, *self.source.index.reads}
            given[purpose] = _first_free(wishes, {*used, *self._taken, *given.values()})
        return given[purpose]

    def local(self, unit: ast.AST, purpose: Hashable, *wishes: str, used: Iterable[str]) -> str:
        """A name for the function that we write, which needs none of its outer names but `used`."""
        given = self._given.setdefault(unit, {})
        if purpose not in given:
            ours = self._given.get(None, {}).values()
            given[purpose] = _first_free(wishes, {*used, *given.values(), *ours})
        return given[purpose]

    def outside(self, step: Step, *spellings: str) -> str | None:
        """How the module's own names can spell one of these, at the statement."""
        environment = step.within.environment
        scope, found = environment.module.scope, []
        for name in scope.slots:
            values = present(scope.get(name, step.start))
            if len(values) != 1 or not isinstance(values[0], External):
                continue
            bound = tf_names.canonical(values[0].name)
            for wanted in spellings if environment.scope_of(name) is scope else ():
                rest = wanted.removeprefix(bound)
                if f"{wanted}.".startswith(f"{bound}.") and not rest.startswith(".python"):
                    found.append(name + rest)
        return min(found, key=lambda text: (text.count("."), text != "tf"), default=None)

    def _import(self, statement: str, *wishes: str) -> str:
        name = self.name(None, statement, *wishes)
        self.imports[statement + f" as {name}" * (not statement.endswith(f" {name}"))] = None
        return name

    def tensorflow(self, step: Step) -> str:
        return self.outside(step, "tensorflow") or self._import(
            "import tensorflow", "tf", "tensorflow"
        )

    def numpy(self, step: Step) -> str:
        return self.outside(step, "numpy") or self._import("import numpy", "np", "numpy")

    def model(self, step: Step, package: str) -> str:
        short = [] if package == "keras" else [f"{package}.Model"]  # Keras 2.0 lacks it
        found = self.outside(step, *short, f"{package}.models.Model")
        if not found and package == "tensorflow.keras":
            return f"{self.tensorflow(step)}.keras.Model"
        return found or self._import(f"from {package}.models import Model", "Model", "KerasModel")

    def backend(self, step: Step, package: str) -> str:
        found = self.outside(step, f"{package}.backend")
        return found or self._import(f"from {package} import backend", "K", "backend")


@cache
def _names_in(function: ast.AST) -> set[str]:
    return syntax.Index(function).names


def plural_end(end: ast.Attribute) -> ast.expr:
    """`model.inputs[0]` for `model.input` or `model.layers[0].input`, and so for the output."""
    model = end.value
    if is_named_layer(model):  # an input layer
        return ast.Attribute(model, "output")
    if ast.unparse(end).endswith(".layers[0].input"):
        assert isinstance(model, ast.Subscript) and isinstance(model.value, ast.Attribute)
        model = model.value.value
    return ast.Subscript(ast.Attribute(model, f"{end.attr}s"), ast.Constant(0))


def is_named_layer(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "get_layer"


def _first_free(wishes: Iterable[str], used: set[str]) -> str:
    wishes = list(wishes)
    numbered = (f"{wishes[0]}_{number}" for number in count(2))
    return next(name for name in chain(wishes, numbered) if name not in used)
