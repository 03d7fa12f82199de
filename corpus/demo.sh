#!/bin/sh
# Sets up .venv, migrates a copy of corpus/example, and verifies the copy against the original.
set -eu
cd "$(dirname "$0")/.."
[ -x .venv/bin/pip ] || "python$(cat .python-version)" -m venv .venv
.venv/bin/pip install --quiet --editable '.[tensorflow]'
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
.venv/bin/retape migrate --out "$scratch/example" corpus/example
diff -u corpus/example/train.py "$scratch/example/train.py" || [ $? -eq 1 ]
.venv/bin/retape verify corpus/example "$scratch/example" -- "$PWD/.venv/bin/python" train.py
