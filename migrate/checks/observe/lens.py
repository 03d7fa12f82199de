"""Hands each statement, expression and outside call to the model that knows it."""

import ast
import re
from collections.abc import Callable, Container, Iterable

from migrate.analysis import calls, syntax, tf_names
from migrate.analysis.heap import Value
from migrate.analysis.lens import Lens
from migrate.analysis.machine import GaveUp, Machine
from migrate.analysis.trace import Entered, Place, Run, Step
from migrate.analysis.values import (
    DATA,
    NONE,
    Arguments,
    Box,
    Const,
    Context,
    External,
    Instance,
    Items,
    Kind,
    Method,
    Node,
    Trait,
    candidates,
    nodes_in,
    present,
)
from migrate.checks.observe import arrays, keras_objects, tapes, tensors
from migrate.checks.observe.facts import (
    A_FLOAT,
    BATCH,
    Break,
    Facts,
    direct_method_call,
    receiver_of,
)
from migrate.checks.observe.tapes import Span, Tape

_ONLY_LOOK = ("builtins.print", "builtins.isinstance", "builtins.id")
_ALIKE_ON_A_TENSOR = ("shape", "ndim")
_WRITES_PLAIN_DATA = re.compile(r"(json|yaml)\.(safe_)?dumps?$")
_ENOUGH_STATEMENTS = 50_000
_OF_SEVERAL_OUTPUTS = ("keys", "values", "items", "get", "pop", "append", "extend", "update")
_RANGES = ("builtins.range", "builtins.xrange")
_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def _is_the_batch(m: Machine, name: ast.Name) -> bool:
    function = m.frame.function
    if not (function and getattr(function.node, "name", "") in ("train_step", "test_step")):
        return False
    names = [arg.arg for arg in syntax.parameters(function.node)]
    return names[1:] == [name.id] and keras_objects.base_of(function.owner) is not None


def _counts_to_one(arguments: Arguments) -> bool:
    match arguments.positional:
        case [Const(1)]:
            return True
        case [Const(int(start)), Const(int(stop))]:
            return stop == start + 1
    return False


def _is_float_literal(expression: ast.expr) -> bool:
    number = expression.operand if isinstance(expression, ast.UnaryOp) else expression
    return isinstance(number, ast.Constant) and isinstance(number.value, float)


def _asserted_none(statement: ast.stmt) -> ast.expr | None:
    match statement:
        case ast.Assert(test=ast.Compare(left, [ast.Is()], [ast.Constant(None)])):
            return left
        case ast.Expr(ast.Call(ast.Attribute(attr="assertIsNone"), [first, *_])):
            return first
    return None


class TapeLens(Lens):
    def __init__(self, starts: Iterable[ast.AST]) -> None:
        self._unmet, self._statements_run = set(starts), 0
        self._run: Run | None = None
        self.facts = Facts()
        self.tapes: dict[Node, Tape] = {}
        self.flags: dict[Step, bool] = {}
        """The way that each `if` on a known flag really goes. The analysis runs both arms."""
        self._values: dict[ast.expr, Value] = {}
        self._items: dict[ast.expr, tuple[ast.withitem, list[Span]]] = {}
        self._pauses: dict[Value, Tape] = {}

    def run(self, m: Machine, statement: ast.stmt, usual: Callable[[], None]) -> None:
        self._statements_run += 1
        if m.run is not self._run:
            self._begin(m.run)
        opened: list[Span] = []
        if isinstance(statement, ast.With):
            self._items |= {item.context_expr: (item, opened) for item in statement.items}
        usual()
        for span in opened:
            span.end = m.heap.tick()
        if tested := _asserted_none(statement):
            facts = self.facts
            facts.meant_none.update(filter(None, map(facts.asked_for.get, self._nodes(tested))))
        if isinstance(statement, (ast.Assign, ast.AugAssign)):
            for target in getattr(statement, "targets", None) or [getattr(statement, "target", 0)]:
                if isinstance(target, ast.Subscript):
                    self._fill(m, target.value, statement.value)

    def _begin(self, run: Run) -> None:
        """A large project's tests lead to the same tapes again and again. Its scripts all run."""
        self._run = run
        if run.outside_function and self._statements_run > _ENOUGH_STATEMENTS:
            self._unmet = {start for start in self._unmet if start not in self._values}
            if not self._unmet:
                raise GaveUp("every tape has been seen at work")

    def _fill(self, m: Machine, holder: ast.expr, given: ast.expr) -> None:
        """An array that a tensor is stored in takes only its numbers."""
        nodes, stored = self._nodes(holder), self._nodes(given)
        self._use_as_array(m, holder)
        is_array = len(nodes) == 1 and self.facts.is_array(nodes[0])
        if is_array and isinstance(holder, ast.Name):
            m.at = m.step.statement if m.step else given
            filled = arrays.make(m, self.facts, "fill", [*nodes, *stored])
            m.store(m.environment.scope_of(holder.id).slot(holder.id), filled)

    def evaluate(self, m: Machine, expression: ast.expr, usual: Callable[[], Value]) -> Value:
        value = usual()
        if _is_float_literal(expression):
            value = A_FLOAT
        elif isinstance(expression, ast.Attribute):
            value = self._attribute(m, expression, value)
        elif isinstance(expression, ast.Subscript):
            self._subscript(m, expression, value)
        elif isinstance(expression, ast.Compare) and isinstance(expression.ops[0], _ORDERS):
            for result in (n for n in present(value) if isinstance(n, Node)):
                if Trait.OVERRIDE not in result.traits:
                    sides = expression.left, expression.comparators[0]
                    result.inputs = tuple(node for side in sides for node in self._nodes(side))
                    self.facts.cuts[result] = Break.DISCRETE
        elif isinstance(expression, ast.Name) and _is_the_batch(m, expression):
            for node in nodes_in([value]):
                if node.foreign_since is not None and node.label == expression.id:
                    node.label = BATCH
        elif isinstance(expression, (ast.Yield, ast.YieldFrom)):
            self._lose_open_tapes(m)
        elif m.run.skimmed and isinstance(value, Node) and isinstance(expression, ast.Call):
            self._lose(list(value.inputs))  # what a function that was passed over could reach
        if isinstance(expression, ast.Call) and getattr(expression.func, "attr", "") == "build":
            keras_objects.note_built(m, self._values.get(receiver_of(expression), DATA))
        self._values[expression] = value
        if expression in self._items:
            self._enter(m, *self._items[expression], value)
        elif isinstance(value, Const) and m.step and isinstance(m.step.statement, ast.If):
            test = m.step.statement.test
            is_negated = isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)
            flag = getattr(test, "operand", None) if is_negated else test
            if expression is flag and value != A_FLOAT:
                self.flags[m.step] = bool(value.value) != is_negated
        return value

    @property
    def evaluated(self) -> Container[ast.AST]:
        return self._values

    def _use_as_array(self, m: Machine, expression: ast.expr) -> None:
        self.facts.array_uses[Place(m.environment.source, expression)].update(
            self._nodes(expression)
        )

    def _nodes(self, expression: ast.expr) -> list[Node]:
        return [v for v in present(self._values.get(expression, DATA)) if isinstance(v, Node)]

    def _enter(self, m: Machine, item: ast.withitem, opened: list[Span], manager: Value) -> None:
        assert m.step is not None
        span = Span(m.step, item, m.heap.tick())
        opened.append(span)
        if manager in self._pauses:
            self._pauses[manager].pauses.append(span)
        for option in present(manager):
            if tape := self._tape(option):
                tape.enter(m, span)

    def _tape(self, value: Value) -> Tape | None:
        """The tape that the value is. If it may be one of several, none of them is followed."""
        members = candidates(value) if isinstance(value, Node) else []
        if len(members) == 1:
            return self.tapes.get(members[0])
        self._lose(members)
        return None

    def _lose(self, nodes: list[Node]) -> None:
        for member in (member for node in nodes for member in candidates(node)):
            if member in self.tapes:
                self.tapes[member].is_followed = False

    def _lose_open_tapes(self, m: Machine) -> None:
        """A block around a yield stays open while other code runs."""
        for tape in self.tapes.values():
            if (block := tape.block_at(m.heap.time)) and block.step.frame is m.frame:
                tape.is_followed = False

    def _attribute(self, m: Machine, expression: ast.Attribute, value: Value) -> Value:
        holder = self._values.get(expression.value, DATA)
        self._lose(self._nodes(expression.value))  # as in map(tape.watch, inputs)
        m.at = expression
        if isinstance(holder, Node) and self.facts.is_array(holder):
            if expression.attr not in _ALIKE_ON_A_TENSOR:
                self._use_as_array(m, expression.value)
            if value is not DATA:
                return arrays.call_method(m, self.facts, holder, expression.attr, Arguments())
        if isinstance(holder, Instance):
            keras_objects.note_instance(self.facts, holder)
        return keras_objects.attribute(m, self.facts, holder, expression.attr, value)

    def _subscript(self, m: Machine, expression: ast.Subscript, value: Value) -> None:
        holders = self._nodes(expression.value)
        parts = expression.slice.elts if isinstance(expression.slice, ast.Tuple) else []
        if any(map(self._picks_many, parts or [expression.slice])):
            self._use_as_array(m, expression.value)
        if len(holders) == 1 and isinstance(value, Node) and value.is_item:
            # A model may give a list of tensors, but one of those is indexed by an op.
            holder, outputs = holders[0], self.facts.model_calls
            is_tensor = any(isinstance(part, ast.Slice) or holder in outputs for part in parts)
            if is_tensor or (holder.is_item and holder.inputs[0] in outputs):
                value.kind, value.may_be = Kind.TENSOR, ()

    def _picks_many(self, key: ast.expr) -> bool:
        if isinstance(self._values.get(key), Box) or syntax.text(key).startswith("range("):
            return True
        return any(self.facts.is_array(n) and not arrays.is_one_number(n) for n in self._nodes(key))

    def call(
        self, m: Machine, callee: Value, arguments: Arguments, usual: Callable[[], Value]
    ) -> Value:
        if isinstance(callee, Method) and isinstance(callee.receiver, Node):
            if tape := self._tape(callee.receiver):
                return self._call_tape(m, tape, callee.name, arguments)
            if callee.name not in ("append", "add"):
                self._lose(calls.reachable_nodes(arguments.all()) if self.tapes else [])
            return self._call_method(m, callee.receiver, callee.name, arguments, usual)
        is_own_container = isinstance(callee, Method) and callee.receiver is not DATA
        name = callee.name if isinstance(callee, External) else ""
        if not (is_own_container or isinstance(callee, Instance) or name in _ONLY_LOOK):
            self._lose(list(nodes_in(arguments.all())))
        if name:
            return self._call_function(m, name, arguments, usual)
        if isinstance(callee, Instance):
            keras_objects.note_instance(self.facts, callee)
            if callee.base in self.facts.models:
                keras_objects.convert_inputs(m, self.facts, arguments)
        result = usual()
        if isinstance(callee, Node) and isinstance(result, Node):
            keras_objects.note_call(self.facts, callee, arguments, result)
        return result

    def _call_function(
        self, m: Machine, name: str, arguments: Arguments, usual: Callable[[], Value]
    ) -> Value:
        if array := arrays.call(m, self.facts, name, arguments):
            return array
        if name in _RANGES and _counts_to_one(arguments):
            return m.box(list, Items((DATA,)))  # or a loop over it would be taken to repeat
        if _WRITES_PLAIN_DATA.match(name):
            self.facts.serialised.update(nodes_in(arguments.all()))
        if name == "builtins.abs" and isinstance(given := arguments.get(0), Node):
            return m.node(Kind.TENSOR, [given])
        if not tf_names.is_tensorflow(name):
            return usual()
        if name.endswith(".GradientTape") and m.step:
            tape = tapes.create(m, arguments)
            self.tapes[tape.node] = tape
            return tape.node
        if name.endswith(".unpack_x_y_sample_weight") and isinstance(
            batch := arguments.get(0), Node
        ):
            return batch
        result = tensors.call(m, self.facts, name, arguments, usual)
        if isinstance(result, Node) and "keras" in name:
            if name.endswith(".Input"):
                self.facts.symbols[result], result.kind = True, Kind.TENSOR
            elif ".metrics." in name and result.kind is Kind.OBJECT:
                self.facts.metrics.add(result)
            elif keras_objects.is_maker(name):
                keras_objects.note_made(m, self.facts, name, result, arguments)
        return result

    def _call_tape(self, m: Machine, tape: Tape, name: str, arguments: Arguments) -> Value:
        if name == "watch":
            return tapes.watch(m, tape, arguments)
        if name in tapes.GRADIENT_METHODS:
            return tapes.differentiate(m, self.facts, tape, name, arguments, self._values)
        if name == "stop_recording":
            self._pauses[pause := Context()] = tape
            return pause
        if name == "reset" and m.step and getattr(m.step.statement, "value", None) is m.at:
            tape.reset(m)
            return NONE
        if name == "watched_variables":
            return m.foreign(name)
        tape.is_followed = False
        return tape.node

    def _call_method(
        self, m: Machine, node: Node, name: str, arguments: Arguments, usual: Callable[[], Value]
    ) -> Value:
        facts = self.facts
        if facts.is_array(node):
            if name in _OF_SEVERAL_OUTPUTS:  # predict() may give a dict or a list of arrays
                return m.node(Kind.UNKNOWN, [node])
            if isinstance(m.at, ast.Call) and isinstance(m.at.func, ast.Attribute):
                self._use_as_array(m, m.at.func.value)
            return arrays.call_method(m, facts, node, name, arguments)
        if name == "numpy":
            return arrays.make(m, facts, name, [node])
        if node in facts.datasets and name != "as_numpy_iterator":
            calls.call_back(m, arguments.all(), [node], Entered.INDIRECTLY)
            return node
        call = direct_method_call(m, name)
        receiver = self._values.get(receiver_of(call), node) if call else node
        if isinstance(receiver, Instance):
            keras_objects.note_instance(facts, receiver)
        return keras_objects.call_method(m, facts, node, receiver, name, arguments, usual)
