"""How far `check` looks for the callers of tape code."""

from functools import cached_property
from pathlib import Path

from migrate.analysis.project import Project, Source
from migrate.checks.nodes import closure

_FEW_MODULES = 100
_FEW_USERS = 5


class Surroundings(Project):
    """A project in which the search for callers does not spread through large packages.

    In a framework, nearly every module leads to a tape in the end. A function with no caller in
    sight is run as if from outside, so a caller that is left out can only hide a finding.
    """

    @cached_property
    def _left_out(self) -> frozenset[Source]:
        packaged = filter(self.packages_of, self.sources.values())
        modules = frozenset(source for source in packaged if b"__main__" not in source.raw)
        return modules if len(modules) > _FEW_MODULES else frozenset()

    def users(self, home: Path) -> list[Source]:
        found, source = super().users(home), self.sources.get(home)
        if source and len(found) <= _FEW_USERS and b"GradientTape(" in source.raw:
            return found
        return [user for user in found if user not in self._left_out]

    def importers(self, source: Source) -> dict[Source, None]:
        """Importing a package does not count as importing the modules that it never names."""
        if source not in self._importers:
            found = closure([source], self._naming)
            self._importers[source] = dict.fromkeys(sorted(found, key=lambda s: s.path.parts))
        return self._importers[source]

    def _naming(self, source: Source) -> list[Source]:
        return self.users(source.path.parent if source.path.name == "__init__.py" else source.path)
