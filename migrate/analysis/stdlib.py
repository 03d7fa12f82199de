"""Python's builtins, its standard library, and packages that never make a tensor."""

import re
from dataclasses import replace
from functools import partial

from migrate.analysis import (
    attributes,
    calls,
    containers,
    imports,
    iterators,
    leaks,
    opaque,
    operators,
    switch_effects,
    threads,
)
from migrate.analysis.heap import UNSET, Slot, Value
from migrate.analysis.machine import Machine, samples
from migrate.analysis.trace import Entered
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
    Instance,
    Items,
    Kind,
    Module,
    Node,
    Super,
    Trait,
    Wrapped,
    is_data,
    leaves,
    nodes_in,
    present,
    text_of,
)

_GIVES_DATA = re.compile(
    r"builtins\.(print|len|isinstance|issubclass|hasattr|callable|int|float|bool|repr|id|any|all"
    r"|range|xrange|open|dir|hash|format|round|\w*(Error|Exception))$"
    r"|(inspect|typing|logging|warnings|os|time|matplotlib|pickle|json|absl\.(logging|flags))\."
)
_CHANGES_ITS_FIRST = re.compile(
    r"builtins\.list\.(append|extend|insert)|builtins\.dict\.(update|setdefault)"
    r"|heapq\.heappush|bisect\.insort\w*"
)
_OF_TENSORS_AND_VARIABLES = {"dtype", "get_shape", "graph", "name", "op", "shape", "__iter__"}
_PLAIN_SORTS = ("builtins.", "numpy.", "collections.")
_DESCRIPTORS = {"staticmethod", "classmethod", "property"}
_CACHES = {"lru_cache", "cache", "cached_property"}
_SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple, "set": set, "frozenset": set}
_SEQUENCES |= dict.fromkeys(("deque", "Queue", "LifoQueue"), list)
_ADDS_ITEMS = {
    "append",
    "extend",
    "insert",
    "add",
    "put",
    "update",
    "setdefault",
    "appendleft",
    "set",
}


def call(m: Machine, name: str, arguments: Arguments) -> Value:
    last = name.rpartition(".")[2]
    if name.startswith(("pickle.", "cPickle.", "json.", "dill.", "cloudpickle.", "joblib.dump")):
        attributes.namespace(m, m.join(leaves(arguments.all())))
    if name.endswith(("Error", "Exception")) and nodes_in(arguments.all()):
        return m.node(Kind.OBJECT, arguments.all())
    if name in ("builtins.len", "builtins.bool"):
        operators.test(m, arguments.get(0) or DATA)
    if name == "builtins.hasattr":
        probe(m, arguments.get(0) or DATA, text_of(arguments.get(1)))
    if name in ("builtins.isinstance", "builtins.type"):
        _note_sort_tested(m, arguments)
    if _GIVES_DATA.match(name):
        return DATA
    if _CHANGES_ITS_FIRST.fullmatch(name) and (holder := arguments.get(0)):
        boxes = [option for option in present(holder) if isinstance(option, Box)]
        if boxes and len(boxes) == len(present(holder)):
            return _call_as_method(m, boxes, last, arguments)
    if name == "absl.app.run":
        return calls.run_main(m, arguments)
    if threads.MODULES.match(name):
        return threads.call(m, last, arguments)
    if not name.startswith(("numpy", "scipy", "pandas")):
        for model in (_container, iterators.call, _reflection, _decorator):
            if (result := model(m, last, arguments)) is not None:
                return result
        leaks.note_unknown_call(m, arguments.all())
        if last[:1].isupper():  # such as ChainMap, which keeps what it is given
            m.leaky.update(leaks.contents(arguments.all()))
    return call_data(m, arguments)


def _note_sort_tested(m: Machine, arguments: Arguments) -> None:
    tested = [option for option in present(arguments.get(0) or NONE) if isinstance(option, Node)]
    sorts = leaves(arguments.positional[1:]) if tested else ()
    is_plain = [isinstance(s, External) and s.name.startswith(_PLAIN_SORTS) for s in sorts]
    if not (is_plain and all(is_plain)):
        switch_effects.note_used_as_tensor(m, tested, "tests the type of")


def call_data(m: Machine, arguments: Arguments) -> Value:
    """Unknown plain code. It may still add up the tensors that it is given, or hand one back."""
    given = arguments.all()
    if all(map(is_data, given)):
        return DATA
    containers.blur(m, given)
    returned = leaks.call_back(m, given, Entered.INDIRECTLY)
    found = [*given, *returned]
    others = [leaf for leaf in leaves(found) if isinstance(leaf, Instance)]
    return m.join([m.node(Kind.UNKNOWN, may_be=found) if nodes_in(found) else DATA, *others])


def _call_as_method(m: Machine, boxes: list[Box], last: str, arguments: Arguments) -> Value:
    """list.append(items, x), heappush(items, x) and their like."""
    rest = replace(arguments, positional=arguments.positional[1:])
    method = last if last in ("append", "extend", "update", "setdefault") else "insert"
    ways = [partial(containers.call_method, m, box, method, rest) for box in boxes]
    return m.any_of(ways)


def probe(m: Machine, holder: Value, name: str) -> None:
    """hasattr() runs a property, and can tell a tensor from a variable."""
    for option in present(holder):
        if isinstance(option, Instance):
            attributes.method(m, option, name)
        elif isinstance(option, Node) and name not in _OF_TENSORS_AND_VARIABLES:
            switch_effects.note_used_as_tensor(m, [option], f"looks for .{name} on")


def call_data_method(m: Machine, receiver: Value, name: str, arguments: Arguments) -> Value:
    if isinstance(receiver, Wrapped) and receiver.how == "namespace":
        return _call_namespace_method(m, receiver.inner, name, arguments)
    if isinstance(receiver, Wrapped) and receiver.how in ("pool", "thread", "future"):
        return threads.call_method(m, receiver, name, arguments)
    if name in ("format", "join", "write"):
        template = text_of(receiver) if name == "format" else ANY_TEXT
        for field in re.findall(r"\{\w*\.(\w+)", template):  # it runs a property
            for value in arguments.all():
                probe(m, value, field)
        return Const(re.sub(r"\{[^}]*\}", ANY_TEXT, template)) if template != ANY_TEXT else DATA
    m.trace.unresolved_methods.add(name)
    if name in _ADDS_ITEMS:
        for leaf in leaves(arguments.all(), keys=False):
            containers.set_item(m, DATA, DATA, leaf)
        return DATA
    leaks.note_unknown_call(m, arguments.all())
    held = attributes.defined(m.stray.get(containers.ITEMS))
    return m.join([call_data(m, arguments), *(held if name in ("get", "pop", "values") else [])])


def _call_namespace_method(m: Machine, holder: Value, name: str, arguments: Arguments) -> Value:
    if name == "update":
        table = containers.mapping(m, *arguments.positional, named=arguments.keywords)
        items = table.items
        pairs = zip(items.keys, items.values, strict=True) if items.exact else ()
        for key, value in pairs or [(DATA, containers.pick(m, items))]:
            attributes.assign_dynamic(m, holder, key, value)
        return NONE
    everything = samples([attributes.get_dynamic(m, holder, DATA)], [DATA])
    return containers.call_method(m, m.box(dict, everything), name, arguments)


def _container(m: Machine, last: str, arguments: Arguments) -> Value | None:
    first = arguments.get(0)
    if last in _SEQUENCES:
        items = containers.iterate(m, first) if first else Items(())
        kind = _SEQUENCES[last]
        made = m.box(kind, items if last in ("list", "tuple") else samples(items.values))
        made.view_of = () if kind is list and last != "list" else None  # it only acts as a list
        return made
    if last in ("dict", "OrderedDict", "defaultdict"):
        is_default = last == "defaultdict"
        table = containers.mapping(m, *arguments.positional[is_default:], named=arguments.keywords)
        table.default = first if is_default else None
        if arguments.more_keywords:
            containers.set_item(m, table, DATA, arguments.more_keywords)
        return table
    if last in ("SimpleNamespace", "Namespace"):
        instance = Instance(None, m.scope())
        for name, value in {**arguments.keywords, "*": arguments.more_keywords or UNSET}.items():
            m.store(instance.scope.slot(name), value)
        return instance
    if last == "namedtuple":
        spelled = " ".join(map(text_of, leaves([arguments.get(1, "field_names") or DATA])))
        names = dict.fromkeys(spelled.replace(",", " ").split(), DATA)
        return None if ANY_TEXT in spelled else Wrapped(last, DATA, Arguments(keywords=names))
    if last in ("copy", "deepcopy") and first:
        return m.join([_copy(m, option) for option in present(first)])
    if last in ("iteritems", "itervalues", "iterkeys") and first:
        method = attributes.get(m, first, last.removeprefix("iter"), calling=True)
        return calls.call(m, method, Arguments(), Entered.INDIRECTLY)
    return None


def _copy(m: Machine, value: Value) -> Value:
    if isinstance(value, Box):
        return replace(value, slot=Slot(m.heap.tick(), value.items))
    if isinstance(value, Instance):
        attributes.namespace(m, value)
        copy = replace(value, scope=m.scope())
        for name, slot in value.scope.slots.items():
            m.store(copy.scope.slot(name), slot.value)
        return copy
    return value


def _reflection(m: Machine, last: str, arguments: Arguments) -> Value | None:
    first, second, third = (arguments.get(position) or UNSET for position in range(3))
    if last in ("getattr", "__getattribute__"):
        return m.join([attributes.get_dynamic(m, first, second), *attributes.defined(third)])
    if last in ("setattr", "__setattr__"):
        attributes.assign_dynamic(m, first, second, third)
        return NONE
    if last == "super":
        return _super(m, first, second)
    if last == "type" and third is not UNSET:
        leaks.lose(m, [third])
        return DATA
    if last == "MethodType":
        return Bound(first, second)
    if last in ("attrgetter", "itemgetter", "methodcaller") and first is not UNSET:
        return Wrapped(last, first, replace(arguments, positional=arguments.positional[1:]))
    if last == "type":
        return m.join(getattr(option, "cls", None) or DATA for option in present(first))
    if last == "str":
        return first if isinstance(first, Const) and isinstance(first.value, str) else DATA
    if last == "vars" and first is not UNSET:
        return attributes.namespace(m, first)
    if last == "globals":
        return attributes.namespace(m, m.environment.module)
    if last in ("locals", "vars"):
        scope = m.environment.scope
        names = [name for name in scope.slots if scope.get(name) is not UNSET]
        return containers.mapping(m, named={name: scope.get(name) for name in names})
    if last in ("import_module", "__import__") and containers.is_known(first):
        return imports.resolve(m, text_of(first).strip("."))[-1 if last == "import_module" else 0]
    if last == "import_module" and (modules := imports.matching(m, text_of(first))):
        return m.join(modules)
    if last in ("import_module", "__import__", "eval", "exec"):
        m.trace.looks_up_code = True
        if last == "exec":
            m.run.unseen_code.append((m.heap.tick(), m.place))
        result = m.foreign(f"what {last}() gives")
        result.traits = Trait.UNSEEN if last == "eval" else result.traits
        return result
    return None


def _get_path(m: Machine, value: Value, path: Value) -> Value:
    for name in text_of(path).split("."):
        value = attributes.get_dynamic(m, value, Const(name))
    return value


def _super(m: Machine, after: Value, receiver: Value) -> Value:
    if not isinstance(after, Class):
        frame = next((f for f in m.frame.chain() if f.function and f.function.owner), None)
        if frame is None or frame.function is None or frame.function.owner is None:
            return DATA
        after, receiver = frame.function.owner, frame.receiver or DATA
    return Super(after, receiver)


def _decorator(m: Machine, last: str, arguments: Arguments) -> Value | None:
    first = arguments.get(0, "fget") or DATA
    if last in _DESCRIPTORS:
        return Wrapped(last, first, Arguments(arguments.positional[1:2]))
    if last in _CACHES:
        if not calls.is_own_callable(first):
            return Wrapped("decorator", Const(last))
        cached = Wrapped("cache", first, state=Slot(m.heap.tick()))
        return Wrapped("property", cached) if last == "cached_property" else cached
    if last == "partial":
        return Wrapped(last, first, replace(arguments, positional=arguments.positional[1:]))
    if last == "singledispatch":
        return Wrapped(last, first, Arguments([first]))
    if last == "contextmanager":
        return Wrapped(last, first)
    if last in ("wraps", "add_metaclass"):
        return Wrapped("decorator", Const(""))
    if last == "ref":
        return Wrapped("reference", first)
    if last in ("update_wrapper", "proxy"):
        return first
    if last == "with_metaclass":
        return arguments.get(1) or External("builtins.object")
    return None


def call_wrapped(m: Machine, wrapped: Wrapped, arguments: Arguments) -> Value | None:
    """None if it is TensorFlow that did the wrapping."""
    how, inner, first = wrapped.how, wrapped.inner, arguments.get(0) or DATA
    if how == "decorator":
        name = text_of(inner)
        package = "functools" if name in _CACHES else "tensorflow"
        return calls.call(m, External(f"{package}.{name}"), arguments) if name else first
    if how == "reference":
        return inner
    if how == "thread":
        return threads.start(m, wrapped)
    if how in ("attrgetter", "itemgetter"):
        get = _get_path if how == "attrgetter" else containers.get_item
        found = [get(m, first, key) for key in (inner, *wrapped.arguments.all())]
        return m.sequence(tuple, found) if found[1:] else found[0]
    if how == "methodcaller":
        method = attributes.get_dynamic(m, first, inner, calling=True)
        return calls.call(m, method, wrapped.arguments, Entered.INDIRECTLY)
    if how == "partial":
        fixed = wrapped.arguments
        merged = replace(arguments.after(*fixed.positional))
        merged.keywords = fixed.keywords | arguments.keywords
        merged.more = merged.more or fixed.more
        merged.more_keywords = merged.more_keywords or fixed.more_keywords
        return calls.call(m, inner, merged, Entered.INDIRECTLY)
    if how == "cache" and wrapped.state:
        m.store(wrapped.state, calls.call(m, inner, arguments, Entered.INDIRECTLY), certain=False)
        return m.join(attributes.defined(wrapped.state.value))
    if how == "register" and isinstance(inner, Wrapped):
        functions = [value for value in arguments.positional if calls.is_own_callable(value)]
        inner.arguments.positional += functions
        return functions[0] if functions else wrapped
    if how == "singledispatch":
        return calls.call(m, m.join(wrapped.arguments.positional), arguments, Entered.INDIRECTLY)
    if how == "namedtuple":
        names = tuple(wrapped.arguments.keywords)
        values = (arguments.get(position, name) or DATA for position, name in enumerate(names))
        return replace(m.sequence(tuple, values), fields=names)
    if how in ("setter", "getter", "deleter") and isinstance(inner, Wrapped):
        return replace(inner, arguments=Arguments([first])) if how == "setter" else inner
    if how == "initialiser" and isinstance(inner, Node):
        opaque.keep(m, inner, arguments.all())
        return NONE
    if how == "contextmanager":
        return containers.pick(
            m, containers.iterate(m, calls.call(m, inner, arguments, Entered.INDIRECTLY))
        )
    if how in ("staticmethod", "classmethod", "property", "decorated"):
        return calls.call(m, inner, arguments, Entered.INDIRECTLY)
    if how in ("pool", "future", "namespace", "_make") or isinstance(inner, Module):
        return call_data(m, arguments)
    return None
