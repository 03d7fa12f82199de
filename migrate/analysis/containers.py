"""Reading and changing lists, tuples, sets and dicts."""

from collections.abc import Iterable
from dataclasses import replace

from migrate.analysis import attributes, calls, opaque
from migrate.analysis.heap import UNSET, Value
from migrate.analysis.machine import Machine, samples
from migrate.analysis.trace import Entered, GradientCall
from migrate.analysis.values import (
    ANY_TEXT,
    DATA,
    NONE,
    Arguments,
    Bound,
    Box,
    Class,
    Const,
    External,
    Function,
    Instance,
    Items,
    Kind,
    Lazy,
    Node,
    Trait,
    Wrapped,
    is_data,
    nodes_in,
    options,
    present,
)

_LONGEST_EXACT = 256
_NO_ITEMS = (Function, Bound, External, Class)
ITEMS = "[]"
"""The attribute name under which an object's items are kept."""


def pick(m: Machine, items: Items) -> Value:
    """Any one item. It gets an identity of its own, as two picks need not be the same item."""
    found = [option for value in items.values for option in options(value) if option is not UNSET]
    nodes = [value for value in found if isinstance(value, Node)]
    others = [_repick(m, value, items) for value in found if not isinstance(value, Node)]
    return m.join([m.one_of(nodes, items.token), *others] if nodes else others)


def _repick(m: Machine, value: Value, holder: Items) -> Value:
    if holder.exact or not (isinstance(value, Box) and value.kind is tuple and value.items.exact):
        return value
    copy = m.sequence(tuple, (pick(m, Items((item,), False)) for item in value.items.values))
    copy.fields = value.fields
    return copy


def sample(m: Machine, items: Items) -> tuple[Value, ...]:
    """The items, or two picks that stand for all of them."""
    return items.values if items.exact or not items.values else (pick(m, items), pick(m, items))


def concatenate(m: Machine, parts: Iterable[Items]) -> Items:
    parts = [part for part in parts if part.values or not part.exact]
    if len(parts) == 1:
        return parts[0]
    values = tuple(value for part in parts for value in part.values)
    exact = all(part.exact for part in parts) and len(values) <= _LONGEST_EXACT
    return Items(values) if exact else samples(values)


def iterate(m: Machine, value: Value) -> Items:
    """What a `for` over the value yields."""
    found = [_iterate(m, option) for option in present(value)]
    joined = m.join(found)
    return joined if isinstance(joined, Items) else Items((DATA,), False)


def _iterate(m: Machine, value: Value) -> Items:
    if isinstance(value, Box):
        items = value.items
        if value.kind is dict:
            return Items(items.keys, _is_complete(items))
        if changed := _changed_behind(m, value):
            items = samples([*items.values, *changed])
        if value.lazy is None:
            return items
        is_late = m.step is None or all(s is not value.lazy.step for s in m.step.chain())
        for call in value.lazy.calls:
            call.runs_late = call.runs_late or is_late
        return lazily(m, items) if is_late else items
    if isinstance(value, Node):
        if value.kind is Kind.VARIABLE and "partitioner" in m.run.keywords_seen:
            return samples([value])  # it stands for its shards
        return samples(opaque.element(m, value, DATA) for _ in range(2))
    if isinstance(value, Instance):
        own = calls.special(m, value, "__iter__")
        if own is not None and value not in options(own):
            return iterate(m, own)
        return samples([calls.special(m, value, "__next__") or get_item(m, value, DATA)])
    return samples([DATA, m.stray.get(ITEMS)])


def _changed_behind(m: Machine, view: Box) -> tuple[Value, ...]:
    """What an iterator or a view may show of the changes to its containers since it was made."""
    new = [slot.value for slot in view.view_of or () if slot.value is not slot.at(view.slot.born)]
    if not nodes_in(new):
        return ()
    items = Items((m.node(Kind.UNKNOWN, may_be=new),))
    computes = view.lazy or any(Trait.LAZY in node.traits for node in nodes_in([view]))
    return (lazily(m, items) if computes else items).values


def defer(m: Machine, box: Box, calls: Iterable[GradientCall]) -> Box:
    """Make the box an iterator, in the making of which these gradient calls ran."""
    box.lazy = Lazy(m.step, tuple(calls))
    for call in box.lazy.calls:
        call.runs_late = call.runs_late or None
    return box


def blur(m: Machine, values: Iterable[Value]) -> None:
    """Code out of sight may reorder the lists that it is given."""
    for box in (option for value in values for option in present(value)):
        if isinstance(box, Box) and box.kind is list and box.items.exact and nodes_in([box]):
            m.store(box.slot, replace(box.items, exact=False))


def lazily(m: Machine, items: Items) -> Items:
    """Mark items whose ops are made at some later time than the analysis made them."""

    def late(value: Value) -> Value:
        if isinstance(value, Box) and value.kind is tuple and value.items.exact:
            return m.sequence(tuple, map(late, value.items.values))
        if not nodes_in([value]):
            return value
        marked = m.node(Kind.UNKNOWN, traits=Trait.LAZY, may_be=[value])
        rest = (option for option in options(value) if not isinstance(option, (Node, Box)))
        return m.join([marked, *rest])

    return samples(map(late, items.values))


def _is_complete(items: Items) -> bool:
    return items.exact and not any(UNSET in options(value) for value in items.values)


def unpack(m: Machine, value: Value, count: int) -> list[Value]:
    rows: list[Iterable[Value]] = []
    for option in present(value):
        if isinstance(option, Node):
            rows.append([opaque.element(m, option, Const(index)) for index in range(count)])
        elif (items := _iterate(m, option)).exact and len(items.values) == count:
            rows.append(items.values)
        else:
            rows.append([pick(m, items) for _ in range(count)])
    return [m.join(column) for column in zip(*rows, strict=True)] if rows else [DATA] * count


def is_known(key: Value) -> bool:
    return isinstance(key, Const) and ANY_TEXT not in str(key.value)


def _position(items: Items, key: Value) -> int | None:
    if items.exact and isinstance(key, Const) and isinstance(key.value, int):
        return key.value if -len(items.values) <= key.value < len(items.values) else None
    return None


def get_item(m: Machine, value: Value, key: Value) -> Value:
    holders = present(value)
    if any(isinstance(option, Node) and option.kind is Kind.UNKNOWN for option in holders):
        # What it may be besides, and cannot be indexed, adds nothing to an item that is unknown.
        holders = [option for option in holders if not isinstance(option, _NO_ITEMS)]
    return m.join([_get_item(m, option, key) for option in holders])


def _get_item(m: Machine, value: Value, key: Value) -> Value:
    if isinstance(value, Node):
        return opaque.element(m, value, key)
    if isinstance(value, Instance):
        own = calls.special(m, value, "__getitem__", key)
        if own or not value.base:
            return own or DATA
        m.lose([calls.special(m, value, "__missing__", key) or DATA])
        # A subclass of dict may keep its attributes and its items in one place.
        opaque.keep(m, value.base, calls.reachable_nodes([value]))
        return opaque.element(m, value.base, key)
    if isinstance(value, Wrapped) and value.how == "namespace":
        return attributes.get_dynamic(m, value.inner, key)
    if not isinstance(value, Box):
        return m.join([DATA, *attributes.defined(m.stray.get(ITEMS))])
    # Two containers stand for all that a defaultdict makes, as any change is then one of several.
    has_enough = (
        isinstance(value.default, External)
        and not value.items.exact
        and len(value.items.values) > 1
    )
    if value.default and not has_enough and (key not in value.items.keys or not is_known(key)):
        set_item(m, value, key, calls.call(m, value.default, Arguments()), certain=False)
    items = value.items
    if value.kind is not dict:
        position = _position(items, key)
        return pick(m, items) if position is None else items.values[position]
    if not (items.exact and is_known(key)):
        return pick(m, items)
    found = items.values[items.keys.index(key)] if key in items.keys else DATA
    return m.join(option for option in options(found) if option is not UNSET)


def get_slice(m: Machine, value: Value, bounds: list[Value]) -> Value:
    known = [b.value for b in bounds if isinstance(b, Const) and not isinstance(b.value, str)]

    def part(option: Value) -> Value:
        if isinstance(option, Node):
            return opaque.part(m, option)
        if not isinstance(option, Box):
            return _get_item(m, option, DATA)
        if option.items.exact and len(known) == 3 and known[2] != 0:
            return m.sequence(option.kind, option.items.values[slice(*known)])
        return m.box(option.kind, samples(sample(m, replace(option.items, exact=False))))

    return m.join([part(option) for option in present(value)])


def set_item(m: Machine, target: Value, key: Value, value: Value, certain: bool = True) -> None:
    targets = present(target)
    for option in targets:
        if isinstance(option, Box):
            changed = _with_item(option, key, value)
            m.store(option.slot, changed, certain and len(targets) == 1)
        elif isinstance(option, Node):
            opaque.keep(m, option, [value])
        elif isinstance(option, Instance):
            if calls.special(m, option, "__setitem__", key, value) is None and option.base:
                opaque.keep(m, option.base, [value])
        elif isinstance(option, Wrapped) and option.how == "namespace":
            attributes.assign_dynamic(m, option.inner, key, value)
        elif not is_data(value):
            m.store(m.stray.slot(ITEMS), value, certain=False)
            m.lose([value])  # the container may be handed to an op as a whole


def _with_item(box: Box, key: Value, value: Value) -> Items:
    items = box.items
    if box.kind is dict:
        if items.exact and is_known(key) and len(items.keys) < _LONGEST_EXACT:
            table = dict(zip(items.keys, items.values, strict=True)) | {key: value}
            return Items(tuple(table.values()), keys=tuple(table))
        return samples((*items.values, value), (*items.keys, key))
    position = _position(items, key)
    if position is None:
        return samples((*items.values, value))
    values = list(items.values)
    values[position] = value
    return Items(tuple(values))


def update(m: Machine, target: Box, other: Value) -> None:
    """dict.update, from a mapping or from pairs."""
    sources = present(other)
    for option in sources:
        if isinstance(option, Box) and option.kind is dict and option.items.exact:
            pairs = list(zip(option.items.keys, option.items.values, strict=True))
            certain = _is_complete(option.items)
        elif isinstance(option, Box) and option.kind is not dict:
            items = _iterate(m, option)
            rows = [unpack(m, pair, 2) for pair in sample(m, items)]
            pairs, certain = [(row[0], row[1]) for row in rows], items.exact
        else:
            keys = pick(m, _iterate(m, option))
            pairs = [(m.join([keys, DATA]), _get_item(m, option, DATA)) for _ in range(2)]
            certain = False
        for key, value in pairs:
            set_item(m, target, key, value, certain and len(sources) == 1)


def mapping(m: Machine, *sources: Value, named: dict[str, Value] | None = None) -> Box:
    result = m.box(dict, Items(()))
    for source in sources:
        update(m, result, source)
    for name, value in (named or {}).items():
        set_item(m, result, Const(name), value)
    return result


def call_method(m: Machine, box: Box, name: str, arguments: Arguments) -> Value:
    if name == "copy":
        return m.box(box.kind, box.items)
    if box.kind is dict:
        result = _call_dict_method(m, box, name, arguments)
        if isinstance(result, Box) and name.endswith(("keys", "values", "items")):
            result.view_of = (box.slot,)
        return result
    if name == "send":  # what the generator yields from now on may be computed from it
        m.lose(arguments.all())
        sent = lazily(m, Items(tuple(arguments.all())))
        m.store(box.slot, samples((*box.items.values, *sent.values)))
    items, first = box.items, arguments.get(0) or DATA
    if name in ("index", "count", "join", "qsize", "empty"):
        return DATA
    if name == "append":
        m.store(box.slot, concatenate(m, [items, Items((first,))]))
    elif name == "extend":
        m.store(box.slot, concatenate(m, [items, iterate(m, first)]))
    elif name in ("insert", "add", "appendleft", "put", "put_nowait"):
        m.store(box.slot, samples((*items.values, *arguments.all())))
    elif name in ("pop", "popleft", "get", "get_nowait", "__next__", "next", "send"):
        m.store(box.slot, samples(items.values))
        return pick(m, _iterate(m, box))
    elif name in ("_replace", "_asdict"):
        table = dict(zip(box.fields, items.values, strict=False)) | arguments.keywords
        if name == "_asdict":
            return mapping(m, named=table)
        return replace(m.sequence(tuple, table.values()), fields=box.fields)
    else:  # sort, reverse, remove and the set operations
        calls.call_back(m, arguments.keywords.values(), list(items.values), Entered.INDIRECTLY)
        added = (value for other in arguments.positional for value in iterate(m, other).values)
        m.store(box.slot, samples((*items.values, *added)))
        return m.box(box.kind, samples(box.items.values))
    return NONE


def _call_dict_method(m: Machine, box: Box, name: str, arguments: Arguments) -> Value:
    items, key = box.items, arguments.get(0) or DATA
    name = name.removeprefix("iter")
    if name in ("clear", "popitem", "move_to_end"):
        remove(m, box, DATA)
    if name == "default_factory" and box.default:
        return calls.call(m, box.default, arguments, Entered.INDIRECTLY)
    if name == "keys":
        return m.box(list, _iterate(m, box))
    if name == "values":
        return m.box(list, replace(items, exact=_is_complete(items), keys=()))
    if name in ("items", "popitem"):
        if _is_complete(items) and name == "items":
            pairs = zip(items.keys, items.values, strict=True)
            return m.sequence(list, (m.sequence(tuple, pair) for pair in pairs))
        pair = m.sequence(tuple, [pick(m, Items(items.keys, False)), pick(m, items)])
        return pair if name == "popitem" else m.box(list, samples([pair] if items.values else []))
    if name == "update":
        for other in [*arguments.positional, mapping(m, named=arguments.keywords)]:
            update(m, box, other)
        if arguments.more_keywords:
            set_item(m, box, DATA, arguments.more_keywords)
    if name not in ("get", "pop", "setdefault"):
        return NONE
    fallback = arguments.get(1) or NONE
    known = items.exact and is_known(key)
    if known and key in items.keys and _is_complete(items):
        found = _get_item(m, box, key)
    elif known and key not in items.keys:
        found = fallback
    else:
        found = m.join([_get_item(m, box, key), fallback])
    if name == "setdefault":
        set_item(m, box, key, found)
    elif name == "pop":
        remove(m, box, key)
    return found


def remove(m: Machine, box: Box, key: Value) -> None:
    items = box.items
    if box.kind is dict and items.exact and is_known(key):
        kept = {k: v for k, v in zip(items.keys, items.values, strict=True) if k != key}
        m.store(box.slot, Items(tuple(kept.values()), keys=tuple(kept)))
    else:
        m.store(box.slot, samples(items.values, items.keys))
