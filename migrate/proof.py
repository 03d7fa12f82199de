"""The bridge to the harness: verify a migration, and keep only the rewrites that a run proves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from equivalence import verdicts
from equivalence.options import RunOptions
from equivalence.scratch import Tree
from equivalence.tapes import added_tapes
from equivalence.verdicts import SiteRef, Verification
from equivalence.verify import verify
from migrate.migration import Migrator
from migrate.report.model import Migration, Outcome, SiteResult
from migrate.source.document import Location


def _reference(site: SiteResult, root: Path, migrated: bool) -> SiteRef:
    at = site.location
    return SiteRef(
        at.path.relative_to(root).as_posix(), at.line, site.last_line, at.column, migrated
    )


def _in_scripts(migration: Migration) -> list[SiteResult]:
    return [site for site in migration.sites if site.location.cell is None]


def _references(migration: Migration, root: Path) -> list[SiteRef]:
    """No run can reach a notebook, but a rewrite in one must not pass for proved."""
    listed = (site for site in migration.sites if site.applied or site.location.cell is None)
    return [_reference(site, root, site.applied) for site in listed]


def _contents(migration: Migration, root: Path) -> dict[str, bytes]:
    return {change.path.relative_to(root).as_posix(): change.after for change in migration.changes}


def verify_migration(
    migration: Migration, root: Path, command: Sequence[str], options: RunOptions
) -> Verification:
    return verify(root, _contents(migration, root), command, options, _references(migration, root))


def verify_port(
    port: Migration, roots: tuple[Path, Path], command: Sequence[str], options: RunOptions
) -> Verification:
    return verify(*roots, command, options, _references(port, roots[0]))


def migrate_what_is_proved(
    migrator: Migrator, root: Path, command: Sequence[str], options: RunOptions
) -> tuple[Migration, list[Verification]]:
    """What is returned was run exactly as it is, and that run is the last in the list."""
    runs: list[Verification] = []
    passed: dict[frozenset[Location], Verification] = {}
    trial = replace(options, emit_tests=None)

    def narrow(wanted: set[Location]) -> set[Location] | None:
        """The largest subset found that proves itself. None if the new version does not run."""
        while wanted:
            migration = migrator.migrate(unsafe=True, only=wanted)
            if not migration.changes:
                break
            runs.append(result := verify_migration(migration, root, command, trial))
            applied = [site for site in _in_scripts(migration) if site.applied]
            proved = {s.location for s in applied if _reference(s, root, True) in result.proved}
            if result.ok and proved == wanted:
                doubtful = (site.location for site in applied if site.reasons)
                proved -= {at for at in doubtful if _has_idle_tape(migrator, at, root, result)}
            if result.ok and proved == wanted:
                passed[frozenset(wanted)] = result
                return wanted
            crashes = any(v.outcome is verdicts.Outcome.NEW_FAILS for v in result.verdicts)
            if proved == wanted or crashes:
                return None
            wanted = proved
        return set()

    candidates = [site for site in _in_scripts(migrator.migrate(unsafe=True)) if site.applied]
    proved = narrow({site.location for site in candidates})
    if proved is None:
        # One rewrite that crashes hides all the others, so add them a group at a time.
        proved = set()
        groups = list(_groups(candidates))
        for group in groups if len(groups) > 1 else ():
            found = narrow(proved | group)
            proved = found if found and found >= proved else proved
    migration = migrator.migrate(unsafe=True, only=proved)
    runs.sort(key=lambda run: run is passed.get(frozenset(proved)))
    if options.emit_tests and migration.changes:
        runs[-1:] = [verify_migration(migration, root, command, options)]
    sites = tuple(
        replace(site, outcome=Outcome.REWRITTEN) if site.applied else site
        for site in migration.sites
    )
    return replace(migration, sites=sites), runs


def _has_idle_tape(migrator: Migrator, site: Location, root: Path, run: Verification) -> bool:
    """One caller's run does not prove what was assumed about another."""
    idle = {(tape.path, tape.function) for tape in run.unopened}
    if not idle:
        return False
    alone = Tree(root, _contents(migrator.migrate(unsafe=True, only={site}), root))
    return any((tape.path, tape.function) in idle for tape in added_tapes(Tree(root), alone, {}))


def _groups(sites: list[SiteResult]) -> Iterator[set[Location]]:
    """The rewrites that need no proof, then each of the others."""
    if safe := {site.location for site in sites if not site.reasons}:
        yield safe
    yield from ({site.location} for site in sites if site.reasons)
