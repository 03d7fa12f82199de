"""The bridge to the harness: verify a migration, and keep only the rewrites that a run proves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from equivalence import verdicts
from equivalence.options import RunOptions
from equivalence.scratch import Tree
from equivalence.tapes import added_tapes
from equivalence.verdicts import SiteRef, Verification
from equivalence.verify import verify
from migrate.errors import RetapeError
from migrate.migration import Migrator
from migrate.notebook_runs import Export, notebook_of
from migrate.report.model import Migration, Outcome, SiteResult
from migrate.source.document import Location


def _reference(site: SiteResult, root: Path, migrated: bool) -> SiteRef:
    at = site.location
    path = at.path.relative_to(root).as_posix()
    return SiteRef(path, at.line, site.last_line, at.column, migrated, at.cell or 0)


def _notebook(command: Sequence[str], root: Path, options: RunOptions) -> Path | None:
    notebook = notebook_of(command, root)
    if notebook and options.emit_tests:
        raise RetapeError("--emit-tests cannot keep the run of a notebook; give it a script")
    return notebook


def _in_reach(migration: Migration, root: Path, notebook: Path | None) -> list[SiteResult]:
    """A run reaches no notebook but the one that it names."""
    run = notebook and root / notebook
    return [s for s in migration.sites if s.location.cell is None or s.location.path == run]


def _migrated(migration: Migration, root: Path) -> Tree:
    return Tree(root, {c.path.relative_to(root).as_posix(): c.after for c in migration.changes})


def _verify(
    migration: Migration, old: Tree, new: Tree, command: Sequence[str], options: RunOptions
) -> Verification:
    notebook = _notebook(command, old.root, options)
    in_reach = set(_in_reach(migration, old.root, notebook))
    # A rewrite that is out of reach must not pass for proved.
    listed = (site for site in migration.sites if site.applied or site in in_reach)
    sites = [_reference(site, old.root, site.applied) for site in listed]
    if notebook is None:
        return verify(old, new, command, options, sites)
    before, after = Export(old, notebook), Export(new, notebook)
    command = [command[0], str(old.root / notebook), *command[2:]]
    sites = list(map(before.in_script, sites))
    return before.restore(verify(before.tree, after.tree, command, options, sites))


def verify_migration(
    migration: Migration, root: Path, command: Sequence[str], options: RunOptions
) -> Verification:
    return _verify(migration, Tree(root), _migrated(migration, root), command, options)


def verify_port(
    port: Migration, roots: tuple[Path, Path], command: Sequence[str], options: RunOptions
) -> Verification:
    return _verify(port, Tree(roots[0]), Tree(roots[1]), command, options)


def migrate_what_is_proved(
    migrator: Migrator, root: Path, command: Sequence[str], options: RunOptions
) -> tuple[Migration, list[Verification]]:
    """What is returned was run exactly as it is, and that run is the last in the list."""
    runs: list[Verification] = []
    passed: dict[frozenset[Location], Verification] = {}
    notebook = _notebook(command, root, options)
    trial = replace(options, emit_tests=None)

    def has_idle_tape(site: Location, run: Verification) -> bool:
        """One caller's run does not prove what was assumed about another."""
        idle = {(tape.path, tape.function) for tape in run.unopened}
        if not idle:
            return False
        trees = Tree(root), _migrated(migrator.migrate(unsafe=True, only={site}), root)
        old, alone = (Export(tree, notebook).tree if notebook else tree for tree in trees)
        return any((tape.path, tape.function) in idle for tape in added_tapes(old, alone, {}))

    def narrow(wanted: set[Location]) -> set[Location] | None:
        """The largest subset found that proves itself. None if the new version does not run."""
        while wanted:
            migration = migrator.migrate(unsafe=True, only=wanted)
            if not migration.changes:
                break
            runs.append(result := verify_migration(migration, root, command, trial))
            applied = [site for site in _in_reach(migration, root, notebook) if site.applied]
            proved = {s.location for s in applied if _reference(s, root, True) in result.proved}
            if result.ok and proved == wanted:
                doubtful = (site.location for site in applied if site.reasons)
                proved -= {at for at in doubtful if has_idle_tape(at, result)}
            if result.ok and proved == wanted:
                passed[frozenset(wanted)] = result
                return wanted
            crashes = any(v.outcome is verdicts.Outcome.NEW_FAILS for v in result.verdicts)
            if proved == wanted or crashes:
                return None
            wanted = proved
        return set()

    widest = migrator.migrate(unsafe=True)
    candidates = [site for site in _in_reach(widest, root, notebook) if site.applied]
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


def _groups(sites: list[SiteResult]) -> Iterator[set[Location]]:
    """The rewrites that need no proof, then each of the others."""
    if safe := {site.location for site in sites if not site.reasons}:
        yield safe
    yield from ({site.location} for site in sites if site.reasons)
