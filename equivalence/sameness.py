"""Decides whether two trees differ in nothing but their gradient calls, tapes and switches.

Where a run cannot show what a program does with a gradient, unchanged code still can.
"""

import ast
import filecmp
from pathlib import Path

from equivalence.scratch import Tree, modification_times

_CALLS = ("gradients", "gradient", "hessians", "jacobian", "batch_jacobian")
_SET_UP = ("watch", "enable_resource_variables", "enable_control_flow_v2")


def changed_names(old: Tree, new: Tree, links: dict[Path, Path]) -> set[Path]:
    names = set(map(Path, (*old.replaced, *new.replaced)))
    if old.root != new.root:
        before, after = (
            {path.relative_to(root) for path in modification_times(root, links)}
            for root in (old.root, new.root)
        )
        names |= {name for name in before ^ after if name.suffix == ".py"}
        names |= {n for n in before & after if not _is_identical(old.root / n, new.root / n)}
    return names


def has_same_code(old: Tree, new: Tree, links: dict[Path, Path]) -> bool:
    names = changed_names(old, new, links)
    try:
        return all(_essence(old, name) == _essence(new, name) for name in names)
    except OSError, SyntaxError, ValueError, RecursionError:
        return False


def _is_identical(old: Path, new: Path) -> bool:
    return not old.is_file() or (new.is_file() and filecmp.cmp(old, new, shallow=False))


def _essence(tree: Tree, name: Path) -> str | bytes:
    content = tree.read(name)
    return ast.dump(_WithoutTapes().visit(ast.parse(content))) if tree.is_python(name) else content


def _called(node: ast.AST) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", "")


def _is_tape(name: str | None) -> bool:
    return "tape" in (name or "").split("_")


def holds_tape(node: ast.AST) -> bool:
    name = getattr(node, "attr", None) or getattr(node, "id", None)
    return _called(node) == "GradientTape" or _is_tape(name)


class _WithoutTapes(ast.NodeTransformer):
    def visit_With(self, node: ast.With) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        node.items = [item for item in node.items if not holds_tape(item.context_expr)]
        return node if node.items else node.body

    def visit_Assign(self, node: ast.Assign) -> ast.AST | None:
        is_set_up = all(map(holds_tape, (*node.targets, node.value)))
        return None if is_set_up else self.generic_visit(node)

    def visit_If(self, node: ast.If) -> ast.AST | None:
        """Such as `if tape is not None: tape.watch(x)`."""
        self.generic_visit(node)
        return node if node.body or node.orelse else None

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if _called(node.value) in _SET_UP else self.generic_visit(node)

    def visit_arguments(self, node: ast.arguments) -> ast.AST:
        defaults = zip(reversed(node.args), reversed(node.defaults), strict=False)
        dropped = [default for argument, default in defaults if _is_tape(argument.arg)]
        node.defaults = [default for default in node.defaults if default not in dropped]
        node.args = [argument for argument in node.args if not _is_tape(argument.arg)]
        kept = [i for i, argument in enumerate(node.kwonlyargs) if not _is_tape(argument.arg)]
        node.kwonlyargs = [node.kwonlyargs[i] for i in kept]
        node.kw_defaults = [node.kw_defaults[i] for i in kept]
        return self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        """The `[0]` that takes a gradient out of the list that tf.gradients returns."""
        is_first = isinstance(node.slice, ast.Constant) and node.slice.value == 0
        call = node.value
        if is_first and isinstance(call, ast.Call) and _called(call) in ("gradients", "hessians"):
            return self.visit_Call(call)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        targets = [*node.args, *(k.value for k in node.keywords if k.arg in ("ys", "target"))]
        if _called(node) in _CALLS and targets:
            return ast.Call(ast.Name("gradient"), targets[:1], [])
        node.keywords = [keyword for keyword in node.keywords if not _is_tape(keyword.arg)]
        return node
