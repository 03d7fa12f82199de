"""What each command does, once its arguments are parsed. Each returns the exit status."""

import os
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from equivalence.options import RunOptions
from migrate.analysis.project import Project
from migrate.errors import RetapeError
from migrate.migration import Migrator
from migrate.report import advice, diff, terminal
from migrate.report.console import printable, progress
from migrate.report.model import Migration, Outcome
from migrate.report.output import Reports
from migrate.source.discover import discover
from migrate.source.write import write_copy, write_in_place
from migrate.stack import with_room_to_recurse

if TYPE_CHECKING:
    from equivalence.verdicts import Verification
    from migrate.report.verdicts import Evidence


def _migrator(paths: list[Path], is_thorough: bool = True) -> Migrator:
    with progress("Following the calls"):
        return with_room_to_recurse(lambda: Migrator(Project(discover(paths)), is_thorough))


def _migration(paths: list[Path], unsafe: bool) -> Migration:
    migrator = _migrator(paths, is_thorough=unsafe)
    with progress("Planning the tapes"):
        return with_room_to_recurse(lambda: migrator.migrate(unsafe))


def _base(paths: list[Path]) -> Path:
    """The folder that CMD runs in and that --out copies."""
    resolved = [path.resolve() for path in paths]
    if len(resolved) == 1 and resolved[0].is_dir():
        return resolved[0]
    if all(path.is_relative_to(Path.cwd()) for path in resolved):
        return Path.cwd()
    return Path(os.path.commonpath([path if path.is_dir() else path.parent for path in resolved]))


def _say(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)


def _rendered(run: Verification) -> str:
    from equivalence import summary

    return printable(summary.render(run), keep="\n\t")


def migrate(arguments: Namespace) -> int:
    reports, base = Reports(arguments.report), _base(arguments.paths)
    if arguments.command is None:
        migration, evidence = _migration(arguments.paths, arguments.unsafe), None
    else:
        migration, evidence = _proved_migration(arguments, base)
    written = arguments.write or arguments.out is not None
    if arguments.out is not None:
        write_copy(base, arguments.out, migration.changes)
    elif arguments.write:
        write_in_place(migration.changes)
    else:
        diff.show(migration.changes, base)
    has_failed = evidence is not None and not evidence.found_nothing_wrong
    next_steps = list(advice.after_migrate(migration, arguments, has_failed))
    if evidence and evidence.original_fails and not migration.changes:
        next_steps = [advice.AFTER_A_FAILING_ORIGINAL]
    _say(terminal.render(migration, written), *next_steps)
    reports.of_migration("migrate", migration, written, evidence)
    is_proved = evidence is None or all(run.ok for run in evidence.runs[-1:])
    return 0 if migration.is_complete and is_proved and (written or not migration.changes) else 1


def _proved_migration(arguments: Namespace, base: Path) -> tuple[Migration, Evidence]:
    from migrate import proof
    from migrate.report.verdicts import Evidence, only_news

    options = RunOptions.from_arguments(arguments)
    migrator = _migrator(arguments.paths)
    migration, runs = proof.migrate_what_is_proved(migrator, base, arguments.command, options)
    # Here only a run counts, so a call that it did not prove must not be totalled as rewritten.
    sites = tuple(
        replace(site, outcome=Outcome.NEEDS_PROOF)
        if site.outcome is Outcome.REWRITTEN and not site.applied
        else site
        for site in migration.sites
    )
    migration = replace(migration, sites=sites)
    _say("\n\nAgain, with other rewrites:\n".join(_rendered(only_news(run)) for run in runs))
    _say(*terminal.held_back(migration))
    return migration, Evidence(base, arguments.command, runs)


def verify(arguments: Namespace) -> int:
    from migrate import proof
    from migrate.report.verdicts import Evidence

    if not arguments.command:
        raise RetapeError(
            "give the command to run after --, as in: retape verify . -- python train.py"
        )
    for folder in filter(None, (arguments.old, arguments.new)):
        if not folder.is_dir():
            raise RetapeError(f"{folder} is not a folder")
    reports = Reports(arguments.report)
    options, old = RunOptions.from_arguments(arguments), arguments.old.resolve()
    new = arguments.new and arguments.new.resolve()
    if new:
        from migrate.ports import as_port

        migration = as_port(_migrator([old]), _migrator([new]), (old, new))
        result = proof.verify_port(migration, (old, new), arguments.command, options)
    else:
        migration = _migration([old], arguments.unsafe)
        _say(terminal.render(migration), "")
        result = proof.verify_migration(migration, old, arguments.command, options)
    print(_rendered(result), flush=True)
    if result.proved and not new:
        _say(advice.after_verify(arguments, result.ok))
    evidence = Evidence(old, arguments.command, [result])
    reports.of_migration("verify", migration, evidence=evidence, port=new)
    return 0 if result.ok else 1
