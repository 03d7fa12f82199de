"""The report as JSON, a stored format. A change to it is a change to report.schema.json."""

import json
from typing import Any

from migrate.report.output import MARK
from migrate.report.records import FORMAT_VERSION, Hunk, Report


def render(report: Report) -> str:
    return dumps({"format": MARK, "version": FORMAT_VERSION, **vars(report)})


def dumps(value: object) -> str:
    return json.dumps(value, default=_fields, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def _fields(record: object) -> dict[str, Any]:
    if isinstance(record, Hunk):
        return {name: getattr(record, name) for name in ("path", "cell", "applied", "diff")}
    return vars(record)
