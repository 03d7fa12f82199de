"""`retape check`, once its arguments are parsed."""

import sys
from argparse import Namespace

from migrate.analysis.project import Project
from migrate.checks import terminal
from migrate.checks.inspector import inspect
from migrate.checks.settings import Settings
from migrate.report import diff
from migrate.report.console import progress
from migrate.report.output import Reports
from migrate.source.discover import discover
from migrate.source.write import write_in_place
from migrate.stack import with_room_to_recurse


def check(arguments: Namespace) -> int:
    reports, settings = Reports(arguments.report), Settings(arguments.select, arguments.ignore)
    with progress("Checking"):
        project = Project(discover(arguments.paths))
        inspection = with_room_to_recurse(lambda: inspect(project, settings, arguments.fix))
    if arguments.fix:
        write_in_place(inspection.changes)
    root = project.tree.root
    if arguments.diff:
        diff.show(inspection.changes, root)
    stream = sys.stderr if arguments.diff else sys.stdout
    stream.writelines(f"{line}\n" for line in terminal.findings(inspection, stream))
    stream.flush()
    print(terminal.summary(inspection), file=sys.stderr)
    reports.of_inspection(inspection, root)
    return 0 if inspection.is_clean else 1
