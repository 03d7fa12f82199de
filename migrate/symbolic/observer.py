"""A lens that notes every read, write and side effect, and knows what Keras means."""

import ast
import re
from collections.abc import Callable, Iterator

from migrate.analysis import syntax, tf_names
from migrate.analysis.heap import Value
from migrate.analysis.lens import Lens
from migrate.analysis.machine import Machine
from migrate.analysis.values import (
    Arguments,
    Box,
    External,
    Instance,
    Method,
    Module,
    Node,
    nodes_in,
    present,
)
from migrate.symbolic.dominance import path_of, stored_by
from migrate.symbolic.facts import Act, Facts, Key, Read, Write
from migrate.symbolic.keras_attributes import KerasAttributes
from migrate.symbolic.keras_calls import KerasCalls

_DRAWS = re.compile(
    r"rand\w*|\w*(normal|uniform|shuffle|sample|choice|permutation|binomial|integers|seed)s?"
    r"|beta|gamma|poisson|exponential|gauss|laplace|dirichlet|multinomial|standard_\w+"
    r"|next|send|read\w*|write\w*|step|reset"
)
_HAS_EFFECT = re.compile(
    r"(^|\.)random\.|image\.random_|^builtins\.(print|input|next|exec|eval)$|^(time|os(?!\.path)|matplotlib)\."
    r"|\.(save\w*|imsave|imwrite|dump|set_value|batch_set_value)$"
)
_CHANGES_IN_PLACE = {
    *("append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse", "update", "add"),
    *("setdefault", "popitem", "fill", "resize", "put", "itemset", "discard", "partition"),
}
_CHANGES_ARGUMENT = {"shuffle", "copyto", "fill_diagonal", "put", "place", "putmask"}
_CHANGES_ARGUMENT |= {"preprocess_input"}
_RELU = re.compile(r"(tensorflow|(tf_)?keras)\.(.*\.)?(nn|activations|backend)\.relu$")
_RUNS_MODEL = re.compile(r"fit\w*|train_on_batch|(set|load)_weights|compile|run|save\w*")


class Observer(Lens):
    def __init__(self) -> None:
        self.facts = Facts()
        self._latest: dict[ast.AST, Read] = {}
        self._targets: dict[ast.stmt, tuple[ast.AST | str, ...]] = {}
        self._attributes = KerasAttributes(self.facts, self._latest)
        self._calls = KerasCalls(self.facts, self._latest)

    def run(self, m: Machine, statement: ast.stmt, usual: Callable[[], None]) -> None:
        usual()
        if statement not in self._targets:
            self._targets[statement] = tuple(_targets(statement))
        for target in self._targets[statement]:
            if isinstance(target, str):
                self._write(m, statement, (m.environment.scope_of(target), target), rebinds=True)
            elif isinstance(target, ast.Attribute) and (key := self._attribute_key(target)):
                self._write(m, statement, key, rebinds=True)
            elif isinstance(target, (ast.Attribute, ast.Subscript)):
                self._change(m, statement, target.value)
                if isinstance(target, ast.Attribute) and not self._respells(m, statement):
                    self._attributes.alter(m, target.value, target.attr)
        if isinstance(statement, ast.AugAssign):
            self._change(m, statement, statement.target)

    def evaluate(self, m: Machine, expression: ast.expr, usual: Callable[[], Value]) -> Value:
        if isinstance(expression, ast.Constant):
            return usual()
        start = m.heap.tick()
        value = self._attributes.evaluate(m, expression, usual())
        if isinstance(value, Instance) and isinstance(expression, ast.Call):
            self._calls.models.inherit(value)
        key = None
        if isinstance(expression, ast.Name):
            key = m.environment.scope_of(expression.id), expression.id
            if any(isinstance(option, Box) and option.lazy for option in present(value)):
                self.facts.note(m, Act.EFFECT)  # an iterator can be used up only once
        elif isinstance(expression, ast.Attribute):
            key = self._attribute_key(expression)
        elif isinstance(expression, ast.Call) and isinstance(expression.func, ast.Attribute):
            if called := self._attribute_key(expression.func):
                self._read(m, m.heap.time, expression.func, called, called[0].get(called[1]))
        elif isinstance(expression, ast.NamedExpr):
            name = expression.target.id
            self._write(m, expression, (m.environment.scope_of(name), name), rebinds=True)
        self._read(m, start, expression, key, value)
        return value

    def call(
        self, m: Machine, callee: Value, arguments: Arguments, usual: Callable[[], Value]
    ) -> Value:
        at = m.at
        if isinstance(at, ast.Call):
            self._note_effects(m, at, callee)
        return self._calls.call(m, callee, arguments, usual)

    def _respells(self, m: Machine, statement: ast.stmt) -> bool:
        """Whether, under `if layer.activation == relu:`, that is set to another name for relu."""
        guard = m.frame.source.index.parent[statement]
        if not (isinstance(guard, ast.If) and guard.body[0] is statement):
            return False
        match guard.test, statement:
            case ast.Compare(old, [ast.Eq() | ast.Is()], [known]), ast.Assign([target], new):
                reads = [self._latest.get(node) for node in (known, new)]
                names = [r.value.name if r and type(r.value) is External else "" for r in reads]
                return ast.unparse(old) == ast.unparse(target) and all(map(_RELU.match, names))
        return False

    def _note_effects(self, m: Machine, at: ast.Call, callee: Value) -> None:
        changed = [keyword.value for keyword in at.keywords if keyword.arg == "out"]
        name = getattr(callee, "name", "").rpartition(".")[2]
        if isinstance(callee, Method):
            if name in _CHANGES_IN_PLACE and isinstance(at.func, ast.Attribute):
                changed.append(at.func.value)
            pattern = _RUNS_MODEL if nodes_in([callee.receiver]) else _DRAWS
            if pattern.fullmatch(name) or name == "run":
                self.facts.note(m, Act.EFFECT)
        elif isinstance(callee, External):
            is_op = tf_names.is_tensorflow(callee.name) and ".preprocessing." not in callee.name
            if is_op and re.search("random|dropout", callee.name):
                self.facts.note(m, Act.RANDOM_OP)
            elif _HAS_EFFECT.search(callee.name):
                self.facts.note(m, Act.EFFECT)
        if name in ("setattr", "__setattr__") and at.args[1:]:
            is_method = isinstance(at.func, ast.Attribute) and not at.args[2:]
            holder, attribute = [getattr(at.func, "value", at), *at.args][not is_method :][:2]
            self._attributes.alter(m, holder, str(getattr(attribute, "value", "")))
        if name in _CHANGES_ARGUMENT:
            changed += at.args[:1]
        for expression in changed:
            self._change(m, at, expression)

    def _attribute_key(self, node: ast.Attribute) -> Key | None:
        holder = self._latest.get(node.value)
        found = (
            [o for o in present(holder.value) if isinstance(o, (Instance, Module))]
            if holder
            else []
        )
        return (found[0].scope, node.attr) if found else None

    def _read(self, m: Machine, start: int, node: ast.expr, key: Key | None, value: Value) -> None:
        self._latest[node] = read = Read(m.heap.tick(), start, node, m.frame, key, value, m.step)
        self.facts.reads.append(read)
        self.facts.reads_of[node].append(read)
        if key:
            self.facts.reads_of[key].append(read)

    def _change(self, m: Machine, at: ast.stmt | ast.expr, changed: ast.expr) -> None:
        """Blame a change in place on the name through which it is made."""
        if holder := _owner_of_table(changed):
            self._attributes.alter(m, holder, "")
        while isinstance(changed, (ast.Name, ast.Attribute, ast.Subscript)):
            read = self._latest.get(changed)
            if read and read.key:
                is_tensor = all(isinstance(option, Node) for option in present(read.value))
                if not (is_tensor and isinstance(at, ast.AugAssign)):
                    self._write(m, at, read.key, rebinds=False)
                return
            if isinstance(changed, ast.Name):
                return
            changed = changed.value

    def _write(self, m: Machine, at: ast.stmt | ast.expr, key: Key, rebinds: bool) -> None:
        write = Write(m.heap.tick(), key, m.step, m.frame, m.place._replace(node=at), rebinds)
        self.facts.writes.append(write)
        self.facts.writes_of[key].append(write)


def _owner_of_table(table: ast.expr) -> ast.expr | None:
    """The `x` of `vars(x)`, `x.__dict__` or a Lambda layer's `x.arguments`."""
    if isinstance(table, ast.Call) and path_of(table.func) == "vars":
        return next(iter(table.args), None)
    is_own = isinstance(table, ast.Attribute) and table.attr in ("__dict__", "arguments")
    return getattr(table, "value", None) if is_own else None


def _targets(statement: ast.stmt) -> Iterator[ast.AST | str]:
    """What the statement itself stores to, leaving out its body."""
    if isinstance(statement, (syntax.Definition, ast.ClassDef)):
        yield statement.name
    elif isinstance(statement, (ast.Import, ast.ImportFrom)):
        yield from (alias.asname or alias.name.partition(".")[0] for alias in statement.names)
    for target in stored_by(statement):
        yield target.id if isinstance(target, ast.Name) else target
