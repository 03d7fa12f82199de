"""What a program under construction has defined, and a guess at what derives from what.

The guess only steers sources towards their targets. Nothing is judged by it.
"""

from dataclasses import dataclass, field, replace

PARTS = {
    "L": {"[0]": "t", "[1]": "t"},
    "D": {'["p"]': "t", '["q"]': "t"},
    "O": {".a": "t", ".b": "t", ".items": "L"},
}


@dataclass(eq=False)
class Module:
    name: str
    imports: dict = field(default_factory=dict)
    definitions: list = field(default_factory=list)
    """The lines of each top-level definition. A class's lines grow as methods are needed."""
    names: list = field(default_factory=list)
    """The kind and the name of each finished definition."""


@dataclass(eq=False)
class Class:
    name: str
    module: Module
    lines: list
    base: Class | None = None
    methods: list = field(default_factory=list)

    def lineage(self):
        return [self, *(self.base.lineage() if self.base else [])]


@dataclass(frozen=True)
class Place:
    kind: str
    ancestors: frozenset = frozenset()
    of_class: Class | None = None
    is_assignable: bool = True


@dataclass
class Scope:
    module: Module
    lines: list
    places: dict = field(default_factory=dict)
    indent: str = ""
    depth: int = 0
    is_global: bool = False
    source: str = ""

    def of_kind(self, kind):
        return [name for name, place in self.places.items() if place.kind == kind]

    def bind(self, name, place):
        for other, known in list(self.places.items()):
            self.places[other] = replace(known, ancestors=known.ancestors - {name})
        self.places.pop(name, None)  # the latest come last
        self.places[name] = replace(place, ancestors=place.ancestors - {name})
        for suffix, kind in PARTS.get(place.kind, {}).items():
            self.bind(name + suffix, Place(kind, place.ancestors))

    def lineage(self, name):
        """The place, its parts and their ancestors."""
        parts = [name + suffix for suffix in PARTS.get(self.places[name].kind, ())]
        return {name, *self.places[name].ancestors}.union(*map(self.lineage, parts))

    def absorb(self, name, ancestors):
        """Something may have been put into a container."""
        known = self.places[name]
        self.places[name] = replace(known, ancestors=known.ancestors | ancestors)

    def closure(self):
        """The scope of a nested function, in which assigning to a bare name would hide it."""
        places = {
            name: replace(place, is_assignable=not name.isidentifier())
            for name, place in self.places.items()
        }
        return Scope(self.module, self.lines, places, self.indent, self.depth + 1)
