"""Facts that the syntax tree gives without running anything."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

Definition = ast.FunctionDef | ast.AsyncFunctionDef
Callable = Definition | ast.Lambda
INTERPOLATED = (ast.JoinedStr, ast.TemplateStr)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_NAMING = {ast.alias, ast.arg, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Global}
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@cache
def _child_fields(fields: tuple[str, ...]) -> tuple[str, ...]:
    leaves = ("ctx", "op", "ops", "attr", "arg", "type_comment")
    return tuple(field for field in fields if field not in leaves)


def _children(node: ast.AST) -> list[ast.AST]:
    """Without contexts and operators. It takes a third of the time of ast.iter_child_nodes."""
    found: list[ast.AST] = []
    for field in _child_fields(node._fields):
        value = getattr(node, field)
        if type(value) is list:
            found += [child for child in value if isinstance(child, ast.AST)] if value else ()
        elif isinstance(value, ast.AST):
            found.append(value)
    return found


text = cache(ast.unparse)
"""For expressions that are looked at each time they run."""


class Index:
    """Every node's parent, and every place where a name is read."""

    def __init__(self, tree: ast.AST) -> None:
        self.parent: dict[ast.AST, ast.AST] = {}
        self.reads: dict[str, list[ast.AST]] = defaultdict(list)
        self.imports: dict[str, list[ast.alias]] = defaultdict(list)
        self.strings: list[ast.Constant] = []
        self.names: set[str] = set()
        self.rebound_globals: set[str] = set()
        pending: list[ast.AST] = [tree]
        parent = self.parent
        while pending:
            node = pending.pop()
            if type(node) is ast.Name:
                self.names.add(node.id)
                if type(node.ctx) is ast.Load:
                    self.reads[node.id].append(node)
                continue
            if type(node) is ast.Constant:
                if type(node.value) is str:
                    self.strings.append(node)
                continue
            if type(node) is ast.Attribute:
                self.reads[node.attr].append(node)
                parent[node.value] = node
                pending.append(node.value)
                continue
            if type(node) in _NAMING:
                self._note_name(node)
            for child in _children(node):
                parent[child] = node
                pending.append(child)

    def _note_name(self, node: ast.AST) -> None:
        if isinstance(node, ast.alias):
            self.reads[node.name].append(node)
            self.imports[bound := node.asname or node.name.partition(".")[0]].append(node)
            self.names.add(bound)
        elif isinstance(node, ast.arg):
            self.names.add(node.arg)
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            self.names.add(node.name)
        elif isinstance(node, ast.Global):
            self.rebound_globals.update(node.names)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parent:
            node = self.parent[node]
            yield node

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(n for n in (node, *self.ancestors(node)) if isinstance(n, ast.stmt))

    def function(self, node: ast.AST) -> Definition | None:
        """The function whose body holds the node."""
        for parent in self.ancestors(node):
            if isinstance(parent, Definition) and isinstance(node, ast.stmt):
                return parent
            node = parent
        return None

    def siblings(self, statement: ast.stmt) -> list[ast.stmt]:
        """The statement list that holds the statement."""
        fields = (value for _, value in ast.iter_fields(self.parent[statement]))
        return next(value for value in fields if isinstance(value, list) and statement in value)


@dataclass(frozen=True)
class Bindings:
    """How a function body treats names."""

    local: frozenset[str]
    declared_global: frozenset[str]
    yields: bool


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walk without entering nested functions and classes."""
    pending = list(roots)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, _SCOPES):
            pending += _children(node)


@cache
def exits(statement: ast.stmt) -> tuple[ast.stmt | ast.expr, ...]:
    """The jumps, yields and awaits in a statement."""
    kinds = (ast.Return, ast.Break, ast.Continue, ast.Yield, ast.YieldFrom, ast.Await)
    return tuple(node for node in own_nodes([statement]) if isinstance(node, kinds))


@cache
def assigned_attributes(code: ast.AST) -> list[str]:
    found, pending = set(), [code]
    while pending:
        node = pending.pop()
        if type(node) is ast.Attribute and type(node.ctx) is ast.Store:
            found.add(node.attr)
        pending += _children(node)
    return sorted(found)


def parameters(function: Callable) -> list[ast.arg]:
    spec = function.args
    starred = [arg for arg in (spec.vararg, spec.kwarg) if arg]
    return [*spec.posonlyargs, *spec.args, *spec.kwonlyargs, *starred]


@cache
def parameter_names(function: Callable) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those that take a positional argument, and all that are not starred."""
    spec = function.args
    ordered = tuple(arg.arg for arg in (*spec.posonlyargs, *spec.args))
    return ordered, (*ordered, *(arg.arg for arg in spec.kwonlyargs))


@cache
def bindings(function: Callable) -> Bindings:
    local = {arg.arg for arg in parameters(function)}
    declared_global: set[str] = set()
    shared: set[str] = set()
    loop_variables: set[ast.AST] = set()
    yields = False
    for node in own_nodes([function.body] if isinstance(function, ast.Lambda) else function.body):
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load) and node not in loop_variables:
                local.add(node.id)
        elif isinstance(node, _COMPREHENSIONS):
            loop_variables.update(n for clause in node.generators for n in ast.walk(clause.target))
        elif isinstance(node, ast.alias):
            local.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Global):
            declared_global.update(node.names)
        elif isinstance(node, ast.Nonlocal):
            shared.update(node.names)
        elif isinstance(node, (ast.Yield, ast.YieldFrom)):
            yields = True
        elif name := getattr(node, "name", None) or getattr(node, "rest", None):
            local.add(name)  # def, class, except ... as, and match captures
    return Bindings(frozenset(local - declared_global - shared), frozenset(declared_global), yields)


def dotted(node: ast.AST) -> list[str] | None:
    """["a", "b", "c"] for a.b.c."""
    parts: list[str] = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return [node.id, *reversed(parts)] if isinstance(node, ast.Name) else None


def is_plain(node: ast.AST) -> bool:
    """Whether the expression only looks things up, so that it may be repeated or dropped."""
    if isinstance(node, (ast.List, ast.Tuple)):
        return all(map(is_plain, node.elts))
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.operand, ast.Constant)
    return isinstance(node, ast.Constant) or dotted(node) is not None


def slices_an_array(node: ast.Subscript) -> bool:
    """As in x[i, :], which no list or dict allows."""
    index = node.slice
    return isinstance(index, ast.Tuple) and any(isinstance(part, ast.Slice) for part in index.elts)


@cache
def is_abstract(function: Callable) -> bool:
    """Whether the body is only there to be overridden."""
    if isinstance(function, ast.Lambda):
        return False
    marked = any("abstract" in ast.unparse(decorator) for decorator in function.decorator_list)
    only_raises = len(function.body) <= 2 and isinstance(function.body[-1], ast.Raise)
    return marked or only_raises
