"""Evaluate expressions on abstract values."""

import ast
import builtins
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

from migrate.analysis import (
    attributes,
    calls,
    conditions,
    containers,
    definitions,
    imports,
    iterators,
    leaks,
    loops,
    operators,
    statements,
    syntax,
    variables,
)
from migrate.analysis.heap import UNSET, Value
from migrate.analysis.machine import Machine, samples
from migrate.analysis.trace import Environment
from migrate.analysis.values import (
    ANY_TEXT,
    DATA,
    NONE,
    Arguments,
    Box,
    Choice,
    Const,
    External,
    Items,
    Kind,
    Node,
    Trait,
    present,
    text_of,
)

_BUILTINS = {
    name: External(f"builtins.{name}")
    for name in (
        *dir(builtins),
        *("xrange", "reduce", "unicode", "basestring", "long", "raw_input"),
        *("display", "get_ipython", "__file__", "exit", "quit"),
    )
}
OPERATOR_NAMES: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Mod: "mod"},
    **{ast.Pow: "pow", ast.MatMult: "matmul", ast.FloorDiv: "floordiv", ast.BitOr: "or"},
    **{ast.BitAnd: "and", ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
}
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def evaluate(m: Machine, node: ast.expr) -> Value:
    if m.lens:
        return m.lens.evaluate(m, node, partial(_EVALUATORS[type(node)], m, node))
    return _EVALUATORS[type(node)](m, node)


def _name(m: Machine, node: ast.Name) -> Value:
    scope = m.environment.scope_of(node.id)
    value = scope.get(node.id)
    if type(value) is Choice and UNSET in value.options:
        return m.join(attributes.defined(value))
    if value is not UNSET:
        return value
    if scope is not m.environment.module.scope:
        return DATA
    if node.id in _BUILTINS:
        return _BUILTINS[node.id]
    m.at = node
    stored = attributes.defined(scope.get(attributes.ANY_NAME))
    return m.join(stored) if stored else imports.unbound(m, m.environment.module, node.id)


def _constant(m: Machine, node: ast.Constant) -> Value:
    if node.value is None:
        return NONE
    return _interned(node.value) if isinstance(node.value, (str, int)) else DATA


_interned = lru_cache(maxsize=None, typed=True)(Const)


def _formatted(m: Machine, node: ast.JoinedStr) -> Value:
    return operators.text("".join([text_of(evaluate(m, part)) for part in node.values]))


def _attribute(m: Machine, node: ast.Attribute, calling: bool = False) -> Value:
    value = evaluate(m, node.value)
    m.at = node
    return attributes.get(m, value, node.attr, calling)


def _subscript(m: Machine, node: ast.Subscript) -> Value:
    value, index = evaluate(m, node.value), node.slice
    if isinstance(index, ast.Slice):
        bounds = [evaluate(m, b) if b else NONE for b in (index.lower, index.upper, index.step)]
        m.at = node
        return containers.get_slice(m, value, bounds)
    key = evaluate(m, index)
    m.at = node
    if syntax.slices_an_array(node):
        tensors = [option for option in present(value) if isinstance(option, Node)]
        return m.node(Kind.TENSOR, tensors) if tensors else containers.get_item(m, value, DATA)
    return containers.get_item(m, value, key)


def _display(m: Machine, node: ast.List | ast.Tuple | ast.Set) -> Value:
    parts = [
        containers.iterate(m, evaluate(m, item.value))
        if isinstance(item, ast.Starred)
        else Items((evaluate(m, item),))
        for item in node.elts
    ]
    items = containers.concatenate(m, parts)
    if isinstance(node, ast.Set):
        return m.box(set, samples(items.values))
    return m.box(list if isinstance(node, ast.List) else tuple, items)


def _dict(m: Machine, node: ast.Dict) -> Value:
    table = m.box(dict, Items(()))
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            containers.update(m, table, evaluate(m, value))
        else:
            containers.set_item(m, table, evaluate(m, key), evaluate(m, value))
    return table


@cache
def _loop_variables(node: _Comprehension) -> frozenset[str]:
    targets = (n for clause in node.generators for n in ast.walk(clause.target))
    return frozenset(target.id for target in targets if isinstance(target, ast.Name))


def _comprehension(m: Machine, node: _Comprehension) -> Value:
    result = m.box(dict if isinstance(node, ast.DictComp) else list, Items(()))
    outer = m.environment
    first = evaluate(m, node.generators[0].iter)
    known = len(m.run.calls)
    names = _loop_variables(node)
    m.environment = Environment(m.scope(), outer.module, outer, names)

    def produce() -> None:
        # From Python 3.15, a comprehension may unpack with ** and *.
        if isinstance(node, ast.DictComp) and not node.value:
            containers.update(m, result, evaluate(m, node.key))
        elif isinstance(node, ast.DictComp):
            containers.set_item(m, result, evaluate(m, node.key), evaluate(m, node.value))
        elif isinstance(node.elt, ast.Starred):
            containers.call_method(m, result, "extend", Arguments([evaluate(m, node.elt.value)]))
        else:
            containers.call_method(m, result, "append", Arguments([evaluate(m, node.elt)]))

    def run_clause(depth: int) -> None:
        if depth == len(node.generators):
            return produce()
        clause = node.generators[depth]

        def visit(item: Value) -> None:
            statements.assign(m, clause.target, item)
            proceed: Callable[[], object] = partial(run_clause, depth + 1)
            for test in reversed(clause.ifs):
                proceed = partial(conditions.branch, m, test, proceed, lambda: None)
            proceed()

        iterable = evaluate(m, clause.iter) if depth else first
        m.at = node
        loops.for_each(m, containers.iterate(m, iterable), visit)

    run_clause(0)
    inner, m.environment = m.environment, outer
    if isinstance(node, ast.ListComp) and outer.source.document.python_2:
        for name in sorted(names):  # there, its variables outlive it
            m.store(outer.scope_of(name).slot(name), inner.scope.get(name), certain=False)
    if isinstance(node, ast.SetComp):
        return m.box(set, samples(result.items.values))
    if isinstance(node, ast.GeneratorExp):
        result.view_of = leaks.named_in(m, node)
        return containers.defer(
            m, result, [*m.run.calls[known:], *iterators.pending_calls([first])]
        )
    return result


def _binary(m: Machine, node: ast.BinOp) -> Value:
    left, right = evaluate(m, node.left), evaluate(m, node.right)
    m.at = node
    return operators.binary(m, OPERATOR_NAMES[type(node.op)], left, right)


def _unary(m: Machine, node: ast.UnaryOp) -> Value:
    operand = evaluate(m, node.operand)
    m.at = node
    name = OPERATOR_NAMES.get(type(node.op))
    return operators.unary(m, name, operand) if name else DATA


def _boolean(m: Machine, node: ast.BoolOp) -> Value:
    first = evaluate(m, node.values[0])
    variables.note_tested(m, first, node)
    rest = node.values[1] if len(node.values) == 2 else ast.BoolOp(node.op, node.values[1:])
    kept = present(first) if isinstance(node.op, ast.Or) else [first]
    ways = [partial(m.join, kept)] if kept else []
    return m.any_of([*ways, partial(evaluate, m, rest)])


def _conditional(m: Machine, node: ast.IfExp) -> Value:
    results: list[Value] = []
    conditions.branch(
        m,
        node.test,
        lambda: results.append(evaluate(m, node.body)),
        lambda: results.append(evaluate(m, node.orelse)),
    )
    m.at = node
    return m.join(results)


def _comparison(m: Machine, node: ast.Compare) -> Value:
    operands = [evaluate(m, operand) for operand in (node.left, *node.comparators)]
    orders = isinstance(node.ops[0], (ast.Lt, ast.LtE, ast.Gt, ast.GtE))
    m.at = node
    own = operators.compare(m, node, operands)
    has_tensor = any(isinstance(value, Node) and value.kind is Kind.TENSOR for value in operands)
    return m.join(own if orders and has_tensor else [DATA, *own])


def _call(m: Machine, node: ast.Call) -> Value:
    if isinstance(node.func, ast.Attribute):
        callee = _attribute(m, node.func, calling=True)
    else:
        callee = evaluate(m, node.func)
    arguments = Arguments()
    evaluated: dict[ast.expr, tuple[int, int]] = {}

    def timed(argument: ast.expr) -> Value:
        start = m.heap.tick()
        value = evaluate(m, argument)
        evaluated[argument] = start, m.heap.tick()
        return value

    spread: list[Value] = []
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            items = containers.iterate(m, timed(argument.value))
            (arguments.positional if items.exact and not spread else spread).extend(
                items.values or [DATA] * (not items.exact)
            )
        else:
            (spread or arguments.positional).append(timed(argument))
    arguments.more = m.join(spread) if spread else None
    for keyword in node.keywords:
        value = timed(keyword.value)
        if keyword.arg:
            arguments.keywords[keyword.arg] = value
        else:
            _spread_keywords(m, value, arguments)
    m.at, m.evaluated = node, evaluated
    return calls.call(m, callee, arguments)


def _spread_keywords(m: Machine, value: Value, arguments: Arguments) -> None:
    if isinstance(value, Box) and containers.iterate(m, value).exact:
        names = map(text_of, value.items.keys)
        arguments.keywords |= dict(zip(names, value.items.values, strict=False))
    else:
        earlier = [arguments.more_keywords] if arguments.more_keywords else []
        arguments.more_keywords = m.join([containers.get_item(m, value, DATA), *earlier])


def _named(m: Machine, node: ast.NamedExpr) -> Value:
    value = evaluate(m, node.value)
    statements.assign(m, node.target, value)
    return value


def _yield(m: Machine, node: ast.Yield | ast.YieldFrom) -> Value:
    value = evaluate(m, node.value) if node.value else NONE
    is_many = isinstance(node, ast.YieldFrom)
    m.frame.results += containers.iterate(m, value).values if is_many else [value]
    if Trait.OVERRIDE in m.ambient:
        m.run.keywords_seen.add("escaped override")
    m.escaped |= m.ambient  # the scopes around a yield stay open while other code runs
    # What a generator returns is among its items.
    return m.join([DATA, *containers.iterate(m, value).values]) if is_many else DATA


def _parts(m: Machine, node: ast.expr) -> Value:
    """An expression that matters only for the expressions in it."""
    found = [evaluate(m, n) for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr)]
    if isinstance(node, ast.Interpolation):  # a template keeps the value itself
        leaks.lose(m, found[:1])
    if isinstance(node, ast.FormattedValue):
        return operators.text(text_of(found[0]) if len(found) == 1 else ANY_TEXT)
    return found[0] if isinstance(node, (ast.Await, ast.Starred)) else DATA


def _lambda(m: Machine, node: syntax.Callable) -> Value:
    return definitions.function(m, node)


_EVALUATORS: dict[type, Callable[[Machine, Any], Value]] = {
    **dict.fromkeys(ast.expr.__subclasses__(), _parts),
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set), _display),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), _comprehension),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), _yield),
    ast.Name: _name,
    ast.Constant: _constant,
    ast.JoinedStr: _formatted,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Dict: _dict,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.Compare: _comparison,
    ast.Call: _call,
    ast.NamedExpr: _named,
    ast.Lambda: _lambda,
}
