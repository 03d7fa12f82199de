"""Import statements: project modules are run once; all others are known by name."""

import ast
import re
from pathlib import Path

from migrate.analysis import attributes, opaque, statements, tf_names, variables
from migrate.analysis.heap import UNSET, Value
from migrate.analysis.machine import Machine
from migrate.analysis.trace import Entered, Environment, Frame
from migrate.analysis.values import ANY_TEXT, Const, External, Module, Node, present

_WORK_FOR_IMPORT = 30_000


def load(m: Machine, path: Path, name: str = "") -> Module:
    """The module at a file or package path, run if this is its first import."""
    for loaded in present(m.modules.get(f"{name}{path}")):
        assert isinstance(loaded, Module)
        m.graph_work += bool(m.kept_settings.get(path))
        m.run.settings += [
            said for said in m.kept_settings.get(path, ()) if said not in m.run.settings
        ]
        return loaded
    if name or m.import_depth:
        return _run_module(m, path, name)
    mark, known, effects = m.heap.mark(), len(m.run.sources), _effects(m)
    settings = len(m.run.settings)
    m.import_depth += 1
    budget, m.budget = m.budget, m.budget + _WORK_FOR_IMPORT
    module = _run_module(m, path, name)
    spent = budget + _WORK_FOR_IMPORT - m.budget
    m.import_depth -= 1
    # A library that only defines things is the same in every run, so it is not rewound.
    new = m.run.sources[known:]
    m.may_keep_imports &= effects == _effects(m) and all(map(m.project.is_library, new))
    # Every way into a package goes through its top, which can then repeat what it has set.
    said = m.run.settings[settings:]
    m.may_keep_imports &= not said or all(path in source.path.parents for source in new)
    if m.run.skimmed:  # what the module defines is still needed, whatever that costs
        m.budget = max(budget, m.budget - _WORK_FOR_IMPORT, 0)
        return module
    if m.may_keep_imports:
        spent = 0
        del m.heap.journal[mark.position :]
        m.kept_settings[path] = said
        m.kept_imports |= {source: m.run.top_level[source] for source in new}
    m.budget = budget
    m.spend(spent)
    return module


def _effects(m: Machine) -> object:
    run = m.run
    declared = sum(variable.label != variables.LAYERS_OWN for variable in run.variables)
    return declared, len(run.calls), len(run.collected), run.patched, m.escaped


def _run_module(m: Machine, path: Path, name: str) -> Module:
    file = path if path in m.project.sources else path / "__init__.py"
    source = m.project.sources.get(file)
    module = Module(path, source, m.scope())
    m.store(m.modules.slot(f"{name}{path}"), module)
    if source is None or source.parsed is None:
        return module
    m.run.sources.append(source)
    m.store(module.scope.slot("__name__"), Const(name or path.stem))
    environment = Environment(module.scope, module)
    frame = Frame(environment, None, m.frame, m.step, None, Entered.IMPORT, m.heap.mark())
    outer = m.frame, m.environment, m.loops, m.at
    m.frame, m.environment, m.loops = frame, environment, []
    m.run.top_level[source] = statements.run_block(m, source.document.tree.body)
    m.frame, m.environment, m.loops, m.at = outer
    m.live = True
    return module


def load_with_parents(m: Machine, path: Path) -> Module:
    path = path.parent if path.name == "__init__.py" else path
    for folder in reversed(path.parents):
        if m.project.is_package(folder):
            load(m, folder)
    return load(m, path)


def _submodule(m: Machine, module: Module, name: str) -> Module | None:
    path = None if module.path.suffix else m.project.child(module.path, name)
    return load(m, path) if path else None


def member(m: Machine, module: Module, name: str) -> Value:
    if name == "__dict__":
        return attributes.namespace(m, module)
    found = attributes.defined(module.scope.get(name))
    found += attributes.defined(module.scope.get(attributes.ANY_NAME))
    if found:
        return m.join(found)
    return (name not in module.deferred and _submodule(m, module, name)) or unbound(m, module, name)


def _import_late(m: Machine, package: Module, name: str) -> Value:
    waiting = statement, alias, environment = package.deferred.pop(name)
    outer, m.environment = m.environment, environment
    try:
        origin = resolve(m, statement.module or "", statement.level)[-1]
        return attributes.get(m, origin, alias.name)
    finally:
        m.environment, package.deferred[name] = outer, waiting


def _only_passes_on(m: Machine, alias: ast.alias) -> bool:
    source = m.environment.source
    if source.path.name != "__init__.py" or m.frame.function or alias.name == "*":
        return False
    reads = source.index.reads.get(alias.asname or alias.name, ())
    return not any(isinstance(node, ast.Name) for node in reads)


def unbound(m: Machine, module: Module, name: str) -> Value:
    """A name that no statement in sight has bound."""
    if name in module.deferred:
        return _import_late(m, module, name)
    if conventional := {"tf": "tensorflow", "K": "keras.backend", "np": "numpy"}.get(name):
        return External(conventional)
    known = [star for star in module.stars if tf_names.is_tensorflow(star)] or module.stars
    if known:
        return m.join(External(f"{star}.{name}") for star in known)
    slot = module.scope.slot("<outside>")
    if not isinstance(slot.value, Node):
        slot.value = slot.past[0] = m.foreign(module.path.stem)
    return opaque.attribute(m, slot.value, name)


def resolve(m: Machine, dotted: str, level: int = 0) -> list[Value]:
    """The value of each leading part of a module name."""
    importer = m.environment.source.path
    parts = dotted.split(".") if dotted else []
    if level:
        chain: list[Value] = [load(m, importer.parents[min(level, len(importer.parents)) - 1])]
    else:
        first = parts.pop(0)
        if _is_installed(m, first):
            chain = [m.join([External(first), *(load(m, path) for path in _namesakes(m, first))])]
        else:
            paths = m.project.find(first, importer, m.run.entry.path)
            chain = [m.join([load(m, path) for path in paths]) if paths else External(first)]
    for part in parts:
        chain.append(
            m.join(
                (_submodule(m, parent, part) if isinstance(parent, Module) else None)
                or attributes.get(m, parent, part)
                for parent in present(chain[-1])
            )
        )
    return chain


def matching(m: Machine, dotted: str) -> list[Value]:
    """Every module that a name such as "models." + x may stand for, if the package is ours."""
    package, _, last = dotted.rpartition(".")
    if not package.strip(".") or ANY_TEXT in package or package.startswith("."):
        return []
    parents = present(resolve(m, package)[-1])
    if not all(isinstance(parent, Module) for parent in parents):
        return []
    pattern = re.compile(".*".join(map(re.escape, last.split(ANY_TEXT))))
    found: list[Value] = []
    for parent in (parent for parent in parents if isinstance(parent, Module)):
        names = [name for name in m.project.children(parent.path) if pattern.fullmatch(name)]
        if any(m.project.children(parent.path / name) for name in names):
            return []  # the unknown part may hold dots
        found += filter(None, (_submodule(m, parent, name) for name in names))
    return found


def _is_installed(m: Machine, name: str) -> bool:
    """Whether a well-known package wins over anything in the project of that name."""
    return tf_names.is_tensorflow(name) or (
        tf_names.is_data_package(name)
        and not m.project.shadows(name, m.environment.source.path, m.run.entry.path)
    )


def _namesakes(m: Machine, name: str) -> list[Path]:
    """TensorFlow code of the project that an edit of sys.path may put before a known package."""
    paths = [] if tf_names.is_tensorflow(name) else m.project.on_other_paths(name)
    if not paths or not any(source.search_path_edits for source in m.run.sources):
        return []
    users = [source.path for source in m.project.containing("tensorflow")]
    return [path for path in paths if any(user.is_relative_to(path) for user in users)]


def run_import(m: Machine, statement: ast.Import) -> None:
    for alias in statement.names:
        chain = resolve(m, alias.name)
        name = alias.asname or alias.name.partition(".")[0]
        statements.bind(m, name, chain[-1] if alias.asname else chain[0])


def run_import_from(m: Machine, statement: ast.ImportFrom) -> None:
    if m.only_surveys and all(_only_passes_on(m, alias) for alias in statement.names):
        for alias in statement.names:
            waiting = statement, alias, m.environment
            m.environment.module.deferred[alias.asname or alias.name] = waiting
        return
    origin = resolve(m, statement.module or "", statement.level)[-1]
    for alias in statement.names:
        if alias.name != "*":
            statements.bind(m, alias.asname or alias.name, attributes.get(m, origin, alias.name))
            continue
        for module in present(origin):
            if isinstance(module, External):
                m.environment.module.stars.append(module.name)
            elif isinstance(module, Module):
                _import_all(m, module)


def _import_all(m: Machine, module: Module) -> None:
    m.environment.module.stars += module.stars
    m.environment.module.deferred |= module.deferred
    limited = module.scope.get("__all__") is not UNSET
    for name, slot in list(module.scope.slots.items()):
        if slot.value is not UNSET and name.isidentifier() and not name.startswith("__"):
            # __all__ may leave the name out, and then an earlier binding stands.
            certain = not limited and not name.startswith("_")
            m.store(m.environment.scope.slot(name), slot.value, certain)
