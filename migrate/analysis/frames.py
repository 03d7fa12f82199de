"""Run one of the project's functions: bind its parameters, and run its body in a new frame."""

import ast
from functools import partial

from migrate.analysis import (
    calls,
    containers,
    expressions,
    leaks,
    opaque,
    repeats,
    skimming,
    statements,
    syntax,
)
from migrate.analysis.heap import Value
from migrate.analysis.machine import Machine, samples
from migrate.analysis.trace import Entered, Environment, Frame
from migrate.analysis.values import (
    DATA,
    NONE,
    Arguments,
    Function,
    Instance,
    Items,
    Kind,
    Node,
    is_data,
    leaves,
    present,
)


def call(m: Machine, function: Function, arguments: Arguments, entered: Entered) -> Value:
    node = function.node
    direct = m.at if entered is Entered.DIRECTLY and isinstance(m.at, ast.Call) else None
    if direct:
        m.trace.callees[direct].add(node)
    if m.run.skimmed and skimming.may_skip(m, function):
        return skimming.skip(m, function, arguments)
    run = partial(_run_function, m, function, entered, direct)
    return repeats.call(m, function, arguments, run)


def _run_function(
    m: Machine, function: Function, entered: Entered, direct: ast.Call | None, arguments: Arguments
) -> Value:
    node = function.node
    # A method or a decorator's wrapper may be on the stack again for another object.
    receiver = arguments.positional[0] if function.owner and arguments.positional else None
    activation = node, function.closure, getattr(receiver, "cls", None)
    is_recursive = activation in m.active
    if is_recursive and m.is_recursing:  # one level of recursion stands for all
        m.graph_work += 1
        given = calls.reachable_nodes([*arguments.all(), function])
        m.lose(arguments.all())  # a deeper level may store them
        return m.node(Kind.UNKNOWN, given, may_be=arguments.all()) if given else DATA
    names = syntax.bindings(node)
    closure = function.closure
    mark = m.heap.mark()
    scope = m.scope()
    environment = Environment(scope, closure.module, closure, names.local, names.declared_global)
    _bind(m, function, arguments, environment, entered)
    frame = Frame(environment, function, m.frame, m.step, direct, entered, mark)
    frame.receiver = receiver
    m.trace.frames[node].append(frame)

    outer = m.frame, m.environment, m.loops, m.evaluated, m.is_recursing, m.at
    m.is_recursing |= is_recursive
    m.active.add(activation)
    m.frame, m.environment, m.loops = frame, environment, []
    if isinstance(node, ast.Lambda):
        frame.results.append(expressions.evaluate(m, node.body))
    else:
        statements.run_block(m, node.body)
        if m.live and not names.yields:
            frame.results.append(NONE)
        if frame.exits:
            m.resume(mark, frame.exits + ([m.heap.capture(mark)] if m.live else []))
    m.frame, m.environment, m.loops, m.evaluated, m.is_recursing, m.at = outer
    if not is_recursive:
        m.active.remove(activation)
    m.live = True
    if m.run.skimmed and skimming.is_cut_short(m, frame):
        m.heap.rewind(mark)
        return skimming.skip(m, function, arguments)
    if not environment.captured:
        m.heap.forget(mark, scope)
    if names.yields:
        generator = m.box(list, containers.lazily(m, samples(frame.results)))
        generator.view_of = leaks.contents([function, *arguments.all()])
        return generator
    if isinstance(receiver, Instance) and receiver.is_open and syntax.is_abstract(node):
        return opaque.call(m, m.foreign(f"self.{getattr(node, 'name', '')}"), arguments)
    return m.join(frame.results)


def _bind(
    m: Machine, function: Function, arguments: Arguments, into: Environment, entered: Entered
) -> None:
    spec = function.node.args
    ordered, named = syntax.parameter_names(function.node)
    bound = dict(zip(ordered, arguments.positional, strict=False))
    if arguments.keywords:
        bound |= {name: value for name, value in arguments.keywords.items() if name in named}
    is_spread = arguments.more or arguments.more_keywords
    for name in named:
        passed = bound.get(name)
        if is_spread and not passed:
            spread = [arguments.more_keywords, arguments.more if name in ordered else None]
            maybe = [containers.pick(m, Items((value,), False)) for value in spread if value]
            passed = m.join(maybe) if maybe else None
        if passed and entered is not Entered.FROM_OUTSIDE:
            m.trace.passed[function.node, name].add(_sort(passed))
        if name not in bound:
            default = [function.defaults[name]] if name in function.defaults else []
            bound[name] = m.join([*default, passed] if passed else default)
    if spec.vararg:
        extra = arguments.positional[len(ordered) :]
        items = samples([*extra, arguments.more]) if arguments.more else Items(tuple(extra))
        bound[spec.vararg.arg] = m.box(tuple, items)
    if spec.kwarg:
        rest = {name: value for name, value in arguments.keywords.items() if name not in named}
        bound[spec.kwarg.arg] = table = containers.mapping(m, named=rest)
        if arguments.more_keywords:
            containers.set_item(m, table, DATA, arguments.more_keywords)
        if entered is not Entered.FROM_OUTSIDE:
            m.trace.passed[function.node, spec.kwarg.arg].add(_sort(table))
    for name, value in bound.items():
        m.store(into.scope.slot(name), value)


def _sort(value: Value) -> str:
    if type(value) is Node:
        return "tensor" if value.kind is Kind.TENSOR else "other"
    found = present(value)
    if found and all(isinstance(option, Node) and option.kind is Kind.TENSOR for option in found):
        return "tensor"
    if found and all(is_data(leaf) for leaf in leaves(found)):
        return "data"
    return "other"
