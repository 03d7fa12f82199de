"""Reading and writing attributes of modules, classes and objects."""

import ast
import re

from migrate.analysis import (
    calls,
    containers,
    graph_state,
    imports,
    opaque,
    tf_names,
    threads,
    variables,
)
from migrate.analysis.heap import UNSET, Scope, Value
from migrate.analysis.machine import Machine
from migrate.analysis.trace import Entered
from migrate.analysis.values import (
    ANY_TEXT,
    DATA,
    Arguments,
    Bound,
    Box,
    Choice,
    Class,
    Const,
    External,
    Function,
    Instance,
    Method,
    Module,
    Node,
    Session,
    Super,
    Wrapped,
    is_data,
    options,
    present,
    text_of,
)

ANY_NAME = "*"
"""Holds what was stored under a name that is only known at run time."""
_ONE_OBJECT = (External, Instance, Node, Module, Box)


def defined(value: Value) -> list[Value]:
    return [option for option in options(value) if option is not UNSET]


def get(m: Machine, value: Value, name: str, calling: bool = False) -> Value:
    """`calling` says that the attribute is called at once."""
    if type(value) in _ONE_OBJECT:
        return _get(m, value, name, calling)
    return m.join([_get(m, option, name, calling) for option in present(value)])


def _get(m: Machine, value: Value, name: str, calling: bool) -> Value:
    if isinstance(value, External):
        if value.name.endswith(".FLAGS"):
            return _get(m, DATA, name, calling)
        if name == "__dict__":
            return namespace(m, value)
        if name == "modules" and value.name == "sys":
            m.trace.looks_up_code = True
        return External(f"{value.name}.{name}")
    if isinstance(value, Instance):
        return _instance_attribute(m, value, name, calling)
    if isinstance(value, Node):
        return Method(value, name) if calling else opaque.attribute(m, value, name)
    if isinstance(value, Module):
        return imports.member(m, value, name)
    if isinstance(value, Class):
        return _inherited(m, value.lineage, name, value) or _outside_base(value, name)
    if isinstance(value, Super):
        return _super_attribute(m, value, name, calling)
    if isinstance(value, Box):
        if name in value.fields:
            return containers.get_item(m, value, Const(value.fields.index(name)))
        return Method(value, name)
    if isinstance(value, Wrapped) and name in ("setter", "getter", "deleter", "_make"):
        return Wrapped(name, value)
    if isinstance(value, Wrapped) and name in ("python_function", "__wrapped__"):
        return value.inner
    if isinstance(value, Wrapped) and value.how == "namespace":
        return Method(value, name)
    if isinstance(value, Wrapped) and value.how == "make_template" and name.endswith("variables"):
        key = name if name == variables.TRAINABLE else "variables"
        return graph_state.collection(m, key)
    if isinstance(value, Session) and name == "graph":
        return value.graph
    if isinstance(value, Function) and name == "__name__":
        return Const(getattr(value.node, "name", "<lambda>"))
    if isinstance(value, Wrapped) and (value.how, name) == ("singledispatch", "register"):
        return Wrapped(name, value)
    stored = defined((value.scope if isinstance(value, Function) else m.stray).get(name))
    return m.join([*stored, Method(value, name) if calling else DATA])


def namespace(m: Machine, holder: Value) -> Value:
    """The __dict__ of an object or a module."""
    for option in present(holder):
        if isinstance(option, Instance) and option.cls:
            m.trace.inspected_classes.add(option.cls.node)
    return Wrapped("namespace", holder)


def _outside_base(cls: Class, name: str) -> Value:
    if name == "__subclasses__":
        return Method(cls, name)
    return Const(cls.node.name) if name == "__name__" else DATA


def _instance_attribute(m: Machine, instance: Instance, name: str, calling: bool) -> Value:
    if name == "__class__" and instance.cls:
        return instance.cls
    if name == "__dict__":
        return namespace(m, instance)
    stored = instance.scope.get(name)
    if stored is not UNSET and type(stored) is not Choice and ANY_NAME not in instance.scope.slots:
        return stored
    found = [*defined(stored), *defined(instance.scope.get(ANY_NAME))]
    if UNSET in options(stored):
        lineage = instance.cls.lineage if instance.cls else ()
        if inherited := _inherited(m, lineage, name, instance):
            found.append(inherited)
        elif stored is UNSET:
            found.append(_missing(m, instance, name, calling))
    return m.join(found)


def _missing(m: Machine, instance: Instance, name: str, calling: bool) -> Value:
    if private := re.fullmatch(r"_[^\W_]\w*?(__\w+)", name):  # as Python spells it outside a class
        return _instance_attribute(m, instance, private[1], calling)
    if isinstance(fallback := method(m, instance, "__getattr__"), Bound):
        return calls.call(m, fallback, Arguments([Const(name)]), Entered.INDIRECTLY)
    if name == "start" and (start := threads.starter(m, instance)):
        return start
    if instance.base:
        if not calling:
            opaque.keep(m, instance.base, calls.reachable_nodes([instance]))
        if name in ("test_session", "cached_session", "session"):
            return External("tensorflow.Session")
        return _get(m, DATA if name.startswith("assert") else instance.base, name, calling)
    if not instance.is_open:
        return Method(DATA, name) if calling else DATA
    slot = instance.scope.slot(name)
    slot.value = slot.past[0] = m.foreign(f"self.{name}")
    return slot.value


def _super_attribute(m: Machine, value: Super, name: str, calling: bool) -> Value:
    found: list[Value] = []
    for receiver in present(value.receiver):
        cls = receiver.cls if isinstance(receiver, Instance) else receiver
        lineage = cls.lineage if isinstance(cls, Class) else value.after.lineage
        lineage = lineage if value.after in lineage else value.after.lineage
        inherited = _inherited(m, lineage[lineage.index(value.after) + 1 :], name, receiver)
        base = receiver.base if isinstance(receiver, Instance) else None
        if name == "__setattr__" and not inherited:
            found.append(Bound(External("builtins.setattr"), receiver))
        elif base and name == "__init__":
            found.append(inherited or Wrapped("initialiser", base))
        else:
            found.append(inherited or _get(m, base or DATA, name, calling))
    return m.join(found)


def method(m: Machine, instance: Instance, name: str) -> Value | None:
    return _inherited(m, instance.cls.lineage, name, instance) if instance.cls else None


def _inherited(m: Machine, lineage: tuple[Class, ...], name: str, receiver: Value) -> Value | None:
    for cls in lineage:
        if found := defined(cls.scope.get(name)):
            return m.join([_described(m, option, receiver) for option in found])
    return None


def _described(m: Machine, value: Value, receiver: Value) -> Value:
    """Python's descriptor protocol, for functions and the standard decorators."""
    how = value.how if isinstance(value, Wrapped) else ""
    if isinstance(value, Wrapped) and how in ("staticmethod", "classmethod"):
        cls = receiver.cls if isinstance(receiver, Instance) and receiver.cls else receiver
        return value.inner if how == "staticmethod" else Bound(value.inner, cls)
    if isinstance(receiver, Class):
        return value
    if isinstance(value, Wrapped) and how == "property":
        return calls.call(m, value.inner, Arguments([receiver]), Entered.INDIRECTLY)
    if isinstance(value, Instance):
        return calls.special(m, value, "__get__", receiver, DATA) or value
    binds = isinstance(value, (Function, Wrapped)) and how not in ("partial", "namedtuple")
    return Bound(value, receiver) if binds else value


def assign(m: Machine, target: Value, name: str, value: Value) -> None:
    targets = present(target)
    for option in targets:
        if isinstance(option, Instance) and (setter := _setter(option, name)):
            calls.call(m, setter, Arguments([option, value]), Entered.INDIRECTLY)
        elif isinstance(option, (Instance, Module, Class, Function)):
            hook = method(m, option, "__setattr__") if isinstance(option, Instance) else None
            if isinstance(hook, Bound):
                calls.call(m, hook, Arguments([Const(name), value]), Entered.INDIRECTLY)
            if option.scope in m.leaky or name == "__dict__":
                m.lose([value])
            if name == "__dict__" and isinstance(value, Box):
                m.leaky.add(value.slot)
            # Each class has private names of its own, which share a slot here.
            is_private = name.startswith("__") and not name.endswith("__")
            is_certain = len(targets) == 1 and name != ANY_NAME and not is_private
            m.store(option.scope.slot(name), value, is_certain)
        elif isinstance(option, Node):
            opaque.set_attribute(m, option, name, value)
        elif isinstance(option, External) and tf_names.gradient_function(f"{option.name}.{name}"):
            m.run.patched = m.place
        elif not is_data(value):
            m.store(m.stray.slot(name), value, certain=False)
            m.lose([value] if isinstance(option, External) else [])


def _setter(instance: Instance, name: str) -> Value | None:
    for cls in instance.cls.lineage if instance.cls else ():
        found = cls.scope.get(name)
        if found is not UNSET:
            is_property = isinstance(found, Wrapped) and found.how == "property"
            return found.arguments.get(0) if isinstance(found, Wrapped) and is_property else None
    return None


def get_dynamic(m: Machine, value: Value, name: Value, calling: bool = False) -> Value:
    """getattr: every attribute that the name may spell."""
    found = []
    for text in map(text_of, present(name)):
        if ANY_TEXT not in text:
            found.append(get(m, value, text, calling))
            continue
        pattern = re.compile(".*".join(map(re.escape, text.split(ANY_TEXT))))
        for option in present(value):
            names = [n for scope in _scopes(option) for n in scope.slots if pattern.fullmatch(n)]
            names = [n for n in dict.fromkeys(names) if not n.startswith("__")]
            found += [_get(m, option, n, calling) for n in names or [text]]
    return m.join(found)


def _scopes(value: Value) -> list[Scope]:
    cls = value.cls if isinstance(value, Instance) else value
    inherited = [ancestor.scope for ancestor in cls.lineage] if isinstance(cls, Class) else []
    return [value.scope, *inherited] if isinstance(value, (Instance, Module)) else inherited


def assign_dynamic(m: Machine, target: Value, name: Value, value: Value) -> None:
    text = text_of(name)
    assign(m, target, ANY_NAME if ANY_TEXT in text else text, value)


def fill_fields(m: Machine, instance: Instance, bases: list[Value], arguments: Arguments) -> None:
    """Construct a dataclass, a named tuple, or a class that leaves it to an outside base."""
    assert instance.cls is not None
    names = [
        statement.target.id
        for cls in reversed(instance.cls.lineage)
        for statement in cls.node.body
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
    ]
    for base in bases:
        if isinstance(base, Wrapped) and base.how == "namedtuple":
            names = list(base.arguments.keywords)
    for position, name in enumerate(dict.fromkeys(names)):
        if (value := arguments.get(position, name)) is not None:
            m.store(instance.scope.slot(name), value)
    if instance.base:
        opaque.keep(m, instance.base, arguments.all())
    calls.special(m, instance, "__post_init__")
