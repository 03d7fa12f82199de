"""The `retape` command line. It imports little, so that --help is quick."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from equivalence.options import HarnessError, add_run_options
from migrate.errors import RetapeError

_EXIT_STATUS = "exit status: 0 nothing is left to do; 1 work remains, or no match; 2 error"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="retape",
        description="Move TensorFlow code from tf.gradients to tf.GradientTape, and prove it.",
        epilog=_EXIT_STATUS,
    )
    commands = parser.add_subparsers(dest="name", required=True, metavar="COMMAND")
    migrate = commands.add_parser(
        "migrate",
        help="rewrite legacy calls into tapes",
        usage="%(prog)s [options] PATH... [-- CMD...]",
        description="Show the rewrite as a diff, or apply it. With CMD, keep what a run proves.",
        epilog=_EXIT_STATUS,
    )
    migrate.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="folders, .py or .ipynb files"
    )
    migrate.add_argument("--write", action="store_true", help="apply the changes in place")
    migrate.add_argument(
        "--out", type=Path, metavar="DIR", help="apply them to a copy in DIR instead"
    )
    check = _add_check(commands)
    verify = commands.add_parser(
        "verify",
        help="run a command on both versions and compare the gradients",
        usage="%(prog)s [options] OLD [NEW] -- CMD...",
        description="Run CMD in scratch copies of OLD and NEW, and compare each gradient.",
        epilog=_EXIT_STATUS,
    )
    verify.add_argument("old", type=Path, metavar="OLD", help="the original folder")
    verify.add_argument("new", type=Path, nargs="?", metavar="NEW", help="default: OLD, migrated")
    for command in (migrate, verify):
        command.add_argument(
            "--unsafe", action="store_true", help="include rewrites that need proof"
        )
        add_run_options(command)
    for command in (migrate, check, verify):
        command.add_argument(
            "--report",
            action="append",
            default=[],
            type=Path,
            metavar="FILE",
            help="write a report: .html, .md, .json or .sarif; may be repeated",
        )
    explain = commands.add_parser("explain", help="say what a code means, with a recipe")
    explain.add_argument(
        "code", nargs="?", metavar="CODE", help="such as RT201; default: list them"
    )
    return parser


def _add_check(
    commands: argparse._SubParsersAction[argparse.ArgumentParser],
) -> argparse.ArgumentParser:
    check = commands.add_parser(
        "check",
        help="find and fix mistakes in tape code",
        description="Say why a tape's gradient is None or wrong, and list the legacy calls.",
        epilog=_EXIT_STATUS,
    )
    check.add_argument(
        "paths",
        nargs="*",
        default=[Path()],
        type=Path,
        metavar="PATH",
        help="folders, .py or .ipynb files; default: the current folder",
    )
    check.add_argument("--fix", action="store_true", help="apply the fixes in place")
    check.add_argument("--diff", action="store_true", help="show the fixes as a diff")
    for name, text in (("--select", "only these rules"), ("--ignore", "not these rules")):
        check.add_argument(
            name, action="append", metavar="CODES", help=f"{text}: codes or prefixes, with commas"
        )
    return check


def _run(words: list[str]) -> int:
    end = words.index("--") if "--" in words else len(words)
    if words[:1] == ["check"]:  # it runs no command, so "--" only ends the options
        end = len(words)
    arguments = _parser().parse_args(words[:end])
    arguments.command = words[end + 1 :] if "--" in words else None
    if arguments.name == "explain":
        from migrate import diagnostics

        print(diagnostics.explain(arguments.code) if arguments.code else diagnostics.catalogue())
        return 0
    gc.disable()  # syntax trees and traces live until the end, so collecting only costs time
    if arguments.name == "check":
        from migrate.checks.command import check

        return check(arguments)
    from migrate import commands

    return (
        commands.migrate(arguments) if arguments.name == "migrate" else commands.verify(arguments)
    )


def main(argv: Sequence[str] | None = None) -> int:
    try:
        status = _run(list(sys.argv[1:] if argv is None else argv))
        print(end="", flush=True)
        return status
    except (RetapeError, HarnessError) as error:
        problem = str(error)
    except KeyboardInterrupt:
        print("retape: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as in `retape migrate . | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if os.environ.get("RETAPE_DEBUG"):
            raise
        problem = (
            f"internal error, which is a fault in retape ({type(error).__name__}: {error})."
            " Set RETAPE_DEBUG=1 to see where."
        )
    from migrate.report.console import printable

    print("retape:", printable(problem, keep="\n\t"), file=sys.stderr)
    return 2


def run() -> None:
    """The program's entry point. Python's own exit would first take every syntax tree apart."""
    status = main()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):  # main() has said so, if it matters
            stream.flush()
    os._exit(status)
