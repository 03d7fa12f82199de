"""What a run did to the files, and the next command to run, ready to paste."""

import shlex
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from migrate.report.console import count, paint, printable
from migrate.report.model import Migration, Outcome

_APPLY_PROVED = "to apply what a run proves"
AFTER_A_FAILING_ORIGINAL = "Next: make the command work on the unchanged code, then run this again."


def after_migrate(migration: Migration, arguments: Namespace, has_failed: bool) -> Iterator[str]:
    """`has_failed`: a run crashed or found a difference, so nothing more is to be applied."""
    paths = [arguments.out] if arguments.out else arguments.paths
    is_written = arguments.write or arguments.out
    files = count(len(migration.changes), "file")
    left = [site for site in migration.sites if not site.applied]
    provable = [site.location for site in left if site.outcome is Outcome.NEEDS_PROOF]
    if migration.changes and not is_written:
        yield f"Nothing was written. --write would change {files}."
        options = ["--unsafe"] * arguments.unsafe
        if arguments.command:
            options = list(_run_options(arguments))
        elif len(paths) == 1 and paths[0].is_dir():
            yield _suggest(
                "To check it first", "verify", *options, *paths, "--", "python", "SCRIPT"
            )
        command = ["--", *arguments.command] if arguments.command else []
        yield _suggest("Next", "migrate", "--write", *options, *paths, *command)
        return
    if migration.changes:
        yield f"Changed {files}" + (f" in {printable(str(paths[0]))}." if arguments.out else ".")
    if arguments.command and not has_failed and any(not site.reasons for site in left):
        yield _suggest("To apply the rewrites that need no run", "migrate", "--write", *paths)
    elif not has_failed and provable:
        program = "NOTEBOOK.ipynb" if all(at.cell for at in provable) else "SCRIPT"
        purpose = "with a command that reaches more" if arguments.command else _APPLY_PROVED
        words = "migrate", "--write", *_run_options(arguments), *paths, "--", "python", program
        yield _suggest(f"Next, {purpose}", *words)
    elif left and not arguments.report:
        yield _suggest("Next, to see what is left", "migrate", *paths, "--report", "report.html")
    elif reasons := [*migration.unreadable, *(why for site in left for why in site.reasons)]:
        yield _suggest("Next", "explain", reasons[0].code)


def after_verify(arguments: Namespace, all_proved: bool) -> str:
    """For a migration that was proved in a copy, in whole or in part."""
    write = "migrate", "--write"
    if all_proved:
        return _suggest("Next", *write, *["--unsafe"] * arguments.unsafe, arguments.old)
    words = *write, *_run_options(arguments), arguments.old, "--", *arguments.command
    return _suggest("Next, to apply only what the run proves", *words)


def _run_options(arguments: Namespace) -> Iterator[str]:
    """The options without which the same command might not run."""
    for link in arguments.links:
        yield f"--link={link}"
    for side in ("old", "new"):
        if python := getattr(arguments, f"{side}_python"):
            yield f"--{side}-python={python}"


def _suggest(purpose: str, *words: str | Path) -> str:
    # A path must not be taken for an option.
    spelled = (f"./{w}" if isinstance(w, Path) and str(w)[0] == "-" else str(w) for w in words)
    return f"{purpose}: {paint(printable(shlex.join(['retape', *spelled])), 'bold')}"
