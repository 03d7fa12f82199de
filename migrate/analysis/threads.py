"""Threads, processes and pools. What they are given is run at once, where no tape records."""

import re
from dataclasses import replace

from migrate.analysis import attributes, calls, containers, leaks
from migrate.analysis.heap import Value
from migrate.analysis.machine import Machine
from migrate.analysis.trace import Entered
from migrate.analysis.values import (
    DATA,
    Arguments,
    External,
    Instance,
    Kind,
    Trait,
    Wrapped,
    nodes_in,
    present,
)

MODULES = re.compile(r"threading|_thread|concurrent|multiprocessing|joblib")


def call(m: Machine, last: str, arguments: Arguments) -> Value:
    """A function or a class of one of those modules."""
    target = arguments.get(1, "target")
    if last in ("Thread", "Process") and target and not arguments.more_keywords:
        given = containers.iterate(m, arguments.get(3, "args") or m.sequence(tuple, ()))
        spread = Arguments(list(given.values))
        if not given.exact:
            spread = Arguments(more=containers.pick(m, given))
        if named := arguments.get(4, "kwargs"):
            spread.more_keywords = containers.get_item(m, named, DATA)
        return Wrapped("thread", target, spread)
    _call_back(m, arguments)
    return Wrapped("pool", DATA)


def start(m: Machine, thread: Wrapped) -> Value:
    return calls.call(m, thread.inner, thread.arguments, Entered.THREAD)


def call_method(m: Machine, receiver: Wrapped, name: str, arguments: Arguments) -> Value:
    if receiver.how == "thread":
        if name in ("start", "run"):
            start(m, receiver)
        return DATA
    if receiver.how == "future":
        return receiver.inner if name == "result" else _call_back(m, arguments)
    if name == "submit" and arguments.positional:
        rest = replace(arguments, positional=arguments.positional[1:])
        return Wrapped("future", start(m, Wrapped("thread", arguments.positional[0], rest)))
    return _call_back(m, arguments)


def starter(m: Machine, instance: Instance) -> Value | None:
    """The start() of a subclass of Thread or Process."""
    lineage = instance.cls.lineage if instance.cls else ()
    bases = (base for cls in lineage for base in cls.outside_bases if isinstance(base, External))
    run = attributes.method(m, instance, "run")
    if run and any(MODULES.match(base.name) for base in bases):
        return Wrapped("thread", run)
    return None


def _call_back(m: Machine, arguments: Arguments) -> Value:
    given = arguments.all()
    returned = leaks.call_back(m, given, Entered.THREAD)
    if nodes_in(given) and any(isinstance(option, External) for option in present(given[0])):
        returned.append(m.node(Kind.UNKNOWN, given, Trait.UNRECORDED))  # as in map(tf.sin, xs)
    leaks.lose(m, returned)
    return m.node(Kind.UNKNOWN, may_be=returned) if nodes_in(returned) else DATA
