"""The options of every command that runs the user's code. Cheap to import."""

import argparse
import math
from dataclasses import dataclass, fields
from pathlib import Path

DEVICES = ("auto", "gpu", "cpu")


class HarnessError(Exception):
    """The comparison could not be made. The message says why and what to do."""


@dataclass(frozen=True)
class RunOptions:
    device: str = "auto"
    steps: int = 3
    links: tuple[Path, ...] = ()
    timeout: float = 900.0
    old_python: str | None = None
    new_python: str | None = None
    emit_tests: Path | None = None

    def __post_init__(self) -> None:
        if self.device not in DEVICES:
            raise HarnessError(f"--device must be one of {', '.join(DEVICES)}, not {self.device!r}")
        if self.steps < 1:
            raise HarnessError(f"--steps must be at least 1, not {self.steps}")
        if not 0 < self.timeout < math.inf:
            raise HarnessError(f"--timeout must be above 0 seconds, not {self.timeout:g}")

    @classmethod
    def from_arguments(cls, namespace: argparse.Namespace) -> RunOptions:
        given = {field.name: getattr(namespace, field.name) for field in fields(cls)}
        return cls(**{**given, "links": tuple(namespace.links)})


def add_run_options(parser: argparse.ArgumentParser) -> None:
    defaults = RunOptions()
    group = parser.add_argument_group("running CMD")
    group.add_argument(
        "--device",
        choices=DEVICES,
        default=defaults.device,
        help="auto uses a GPU if there is one; gpu fails without one (default: %(default)s)",
    )
    group.add_argument(
        "--steps",
        type=int,
        default=defaults.steps,
        metavar="N",
        help="evaluations to compare for each call (default: %(default)s)",
    )
    group.add_argument(
        "--link",
        dest="links",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="share this part of the tree with the scratch copies instead of copying it",
    )
    group.add_argument(
        "--timeout",
        type=float,
        default=defaults.timeout,
        metavar="SECONDS",
        help="time allowed for each run of CMD (default: %(default)g)",
    )
    group.add_argument("--old-python", metavar="PYTHON", help="interpreter for the original")
    group.add_argument("--new-python", metavar="PYTHON", help="interpreter for the new version")
    group.add_argument(
        "--emit-tests",
        type=Path,
        metavar="DIR",
        help="write a pytest file that checks the code against the recorded values",
    )
