"""How a command adds its own knowledge to the analysis, without changing it for the others."""

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING

from migrate.analysis.heap import Value
from migrate.analysis.values import Arguments

if TYPE_CHECKING:
    from migrate.analysis.machine import Machine


class Lens:
    """Each hook may watch what usually happens, or do something else in its place."""

    def run(self, m: Machine, statement: ast.stmt, usual: Callable[[], None]) -> None:
        usual()

    def evaluate(self, m: Machine, expression: ast.expr, usual: Callable[[], Value]) -> Value:
        return usual()

    def call(
        self, m: Machine, callee: Value, arguments: Arguments, usual: Callable[[], Value]
    ) -> Value:
        """A call of something that is not the project's own code."""
        return usual()
