"""Calls that touch no tensor, such as logging and checks of settings, are not run over and over.

One is passed over if it changed nothing the last time, its arguments are alike, and all that it
read is as it was then.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace

from migrate.analysis.heap import Mark, Read, Scope, Slot, Value
from migrate.analysis.machine import Machine
from migrate.analysis.values import (
    DATA,
    NONE,
    Arguments,
    Bound,
    Box,
    Choice,
    Class,
    Function,
    Instance,
    Items,
    Kind,
    Method,
    Module,
    Node,
    Super,
    Wrapped,
    is_data,
    leaves,
    options,
    text_of,
)

_DEEPEST = 4
_WIDEST = 32


@dataclass
class Repeat:
    result: Value
    names: list[Read]
    slots: dict[Slot, Value]
    keywords_seen: frozenset[str]
    """The call may have added any of them to its run."""
    leaky: set[Slot | Scope]
    """And it may have handed any of these to code that keeps them."""
    sizes: dict[Scope, int] = field(default_factory=dict)
    """Code that lists an object's attributes, or its globals, would see a new one."""
    heirs: dict[Class, int] = field(default_factory=dict)
    """And code that lists a class's subclasses."""
    unknowns: list[Node] = field(default_factory=list)

    def holds(self, m: Machine) -> bool:
        return (
            self.keywords_seen <= m.run.keywords_seen
            and self.leaky <= m.leaky
            and all(scope.get(name) is value for scope, name, value in self.names)
            and all(slot.value is value for slot, value in self.slots.items())
            and all(map(_is_blank, self.unknowns))
            and all(len(scope.slots) == size for scope, size in self.sizes.items())
            and all(len(cls.subclasses) == count for cls, count in self.heirs.items())
        )


def call(
    m: Machine, function: Function, arguments: Arguments, run: Callable[[Arguments], Value]
) -> Value:
    if m.lens or Node in map(type, arguments.all()):
        return run(arguments)
    if function.node in m.procedures:
        arguments = replace(arguments, positional=list(map(_without_prose, arguments.positional)))
    shapes = [_shape(value) for value in arguments.all()]
    if None in shapes:
        return run(arguments)
    spread = bool(arguments.more), bool(arguments.more_keywords)
    mode = _mode(m)
    key = m.at, function, mode, spread, *arguments.keywords, *shapes
    known, outer = m.repeats.get(key), Scope.reads
    if known and known.holds(m):
        m.noted_slots += known.slots if outer is not None else ()
        return _copy(m, known.result)
    mark, idle, before = m.heap.mark(), len(m.heap.idle_writes), m.graph_work
    noted = len(m.noted_slots)
    # Noting reads has its cost, so it waits for a function that has come to nothing once.
    reads = Scope.reads = [] if function.node in m.inert or outer is not None else None
    try:
        result = run(arguments)
    finally:
        Scope.reads = outer
    if outer is not None:
        outer += reads or ()
    if m.graph_work != before or not _is_fresh_data(result, mark):
        return result
    written = {slot: slot.value for slot in (*m.heap.idle_writes[idle:], *m.noted_slots[noted:])}
    written |= reversed(m.heap.journal[mark.position :])
    written = {slot: old for slot, old in written.items() if slot.born < mark.time}
    if any(slot.value is not old for slot, old in written.items()):
        return result
    m.inert.add(function.node)
    m.procedures.update([function.node] * (result is NONE))
    if reads is None or m.run.patched or mode != _mode(m):
        return result
    # Another container of the same shape would not end up where this one is kept.
    given, kept = _slots(arguments.all()), _held_by(written.values())
    if not (given.isdisjoint(kept) and m.leaky.isdisjoint(given | _slots([result]))):
        return result
    first = {read[:2]: read for read in reversed(reads) if read[0].born < mark.time}
    keywords, leaky = frozenset(m.run.keywords_seen), {p for p in m.leaky if p.born < mark.time}
    repeat = Repeat(_copy(m, result), [*first.values()], written, keywords, leaky)
    # The containers among the arguments are in the key, unless the call also has another way there.
    others = [function, *leaves(arguments.all()), *(value for _, _, value in first.values())]
    if _note_state(repeat, others, mark, set()) and _note_state(
        repeat, [value for _, _, value in reads], mark, given
    ):
        m.repeats[key] = repeat
    return result


def _is_blank(node: Node) -> bool:
    """As is the value of a name that nothing binds, until something is stored in it."""
    return (
        node.foreign_since is not None
        and node.kind is Kind.UNKNOWN
        and not (node.state or node.memory)
    )


def _mode(m: Machine) -> tuple[bool, bool]:
    """What decides which parts of a function are run."""
    return bool(m.run.skimmed), m.follows_dead_branches


def _slots(values: Iterable[Value]) -> set[Slot]:
    boxes = [option for value in values for option in options(value) if isinstance(option, Box)]
    return {slot for box in boxes for slot in (box.slot, *_slots(box.items.values))}


def _held_by(contents: Iterable[Value]) -> set[Slot]:
    values = (v for held in contents for v in (held.values if isinstance(held, Items) else [held]))
    return {option.slot for v in values for option in options(v) if isinstance(option, Box)}


def _without_prose(value: Value) -> Value:
    """Messages differ from call to call, and name nothing."""
    return DATA if " " in text_of(value) else value


def _shape(value: Value, depth: int = _DEEPEST) -> Hashable | None:
    """Equal for values that no function can tell apart without changing them."""
    if isinstance(value, Choice):
        parts, form = value.options, None
    elif isinstance(value, Box):
        if value.lazy or value.default or value.view_of is not None:
            return None
        items = value.items
        parts, form = items.values + items.keys, (value.kind, value.fields, items.exact)
    else:
        return None if isinstance(value, Node) else value
    if not depth or len(parts) > _WIDEST:
        return None
    shapes = tuple(_shape(part, depth - 1) for part in parts)
    return None if None in shapes else (form, shapes)


def _is_fresh_data(value: Value, mark: Mark) -> bool:
    """Whether a copy would do: it holds only data, in containers of which none is shared."""
    seen: set[Slot] = set()
    pending = [value]
    while pending:
        for option in options(pending.pop()):
            if is_data(option):
                continue
            if not isinstance(option, Box) or option.slot.born < mark.time or option.slot in seen:
                return False
            if option.lazy or option.default or option.view_of is not None:
                return False
            seen.add(option.slot)
            pending += option.items.values + option.items.keys
    return True


def _copy(m: Machine, value: Value) -> Value:
    if is_data(value):
        return value
    if isinstance(value, Box):
        items = value.items
        values, keys = (tuple(_copy(m, v) for v in part) for part in (items.values, items.keys))
        return replace(value, slot=Slot(m.heap.tick(), Items(values, items.exact, keys)))
    return Choice(tuple(_copy(m, option) for option in options(value)))


def _note_state(repeat: Repeat, roots: list[Value], mark: Mark, but: set[Slot]) -> bool:
    """False if the call met something whose state is not all in names and containers."""
    seen, pending = set(), roots
    while pending:
        value = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        if getattr(value, "base", None) or getattr(value, "state", None):
            return False
        if isinstance(value, Node):
            if not _is_blank(value):
                return False
            repeat.unknowns.append(value)
        elif isinstance(value, Choice):
            pending += value.options
        elif isinstance(value, Box):
            pending += *value.items.values, *value.items.keys, value.default or DATA
            if value.slot.born < mark.time and value.slot not in but:
                repeat.slots[value.slot] = value.items
        elif isinstance(value, Bound):
            pending += value.function, value.receiver
        elif isinstance(value, (Method, Super)):
            pending.append(value.receiver)
        elif isinstance(value, Wrapped):
            if value.how == "singledispatch":  # register() changes it in place
                return False
            pending += value.inner, *value.arguments.all()
        elif isinstance(value, (Instance, Module, Class, Function)):
            repeat.sizes[value.scope] = len(value.scope.slots)
            if isinstance(value, Class):
                repeat.heirs[value] = len(value.subclasses)
                pending += *value.lineage, *value.subclasses
            elif isinstance(value, Instance) and value.cls:
                pending.append(value.cls)
            elif isinstance(value, Function):
                pending += value.closure.module, *value.defaults.values()
    return True
