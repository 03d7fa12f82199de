#!/bin/sh
# Sets up .venv and runs the tests. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
[ -x .venv/bin/pip ] || "python$(cat .python-version)" -m venv .venv
.venv/bin/pip install --quiet --editable '.[test]'
exec .venv/bin/python -m pytest -q -rfEs --numprocesses auto --maxprocesses 4 "$@"
