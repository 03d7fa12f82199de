"""Options, settings, output, and files as people save them."""

import json
import shutil
import subprocess
import sys

import pytest
from support import ROOT, contents, retape, write
from test_programs import check

UNWATCHED = """\
import tensorflow as tf

x = tf.constant(3.0)  # café
with tf.GradientTape() as tape:
    y = x * x
slope = tape.gradient(y, x)
"""
WATCHED = UNWATCHED.replace("    y =", "    tape.watch(x)\n    y =")
LEGACY = "from tensorflow import gradients as grad\nslopes = grad(y, x)\n"


def test_a_finding_shows_its_place_and_the_line_that_breaks_the_chain(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, UNWATCHED))
    result = retape("check", ".")
    assert result.out.decode().splitlines() == [
        "main.py:6:9: RT501 the gradient is None, because this tape never watches `x` [fixable]",
        "    5 |     y = x * x",
        "      |         ^^^^^ it is first used here",
        "    6 | slope = tape.gradient(y, x)",
        "      |         ^^^^^^^^^^^^^^^^^^^",
        "",
    ]
    assert (result.status, contents(tmp_path)) == (1, {"main.py": UNWATCHED.encode()})


def test_diff_shows_the_fix_and_writes_nothing(tmp_path):
    result = retape("check", "--diff", write(tmp_path, UNWATCHED))
    assert (result.status, result.codes) == (1, {"RT501"})
    assert b"\n+    tape.watch(x)\n" in result.out
    assert (tmp_path / "main.py").read_text() == UNWATCHED


@pytest.mark.parametrize(
    ("settings", "options", "codes"),
    [
        ("", [], {"RT501", "RT530"}),
        ("", ["--select", "rt50"], {"RT501"}),
        ("", ["--ignore", "RT501,RT502", "--ignore", "RT530"], set()),
        ('ignore = ["RT530"]', [], {"RT501"}),
        ('ignore = ["RT530"]', ["--select", "RT530"], {"RT530"}),
        ('select = ["RT53"]', [], {"RT530"}),
        ('select = ["RT53"]', ["--select", "RT501"], {"RT501"}),
    ],
)
def test_rules_are_chosen_by_options_and_settings(settings, options, codes, tmp_path):
    files = {
        "src/a.py": UNWATCHED,
        "src/b.py": LEGACY,
        "pyproject.toml": f"[tool.retape]\n{settings}",
    }
    assert check("--fix", *options, write(tmp_path, files) / "src")[1] == codes
    assert (tmp_path / "src/a.py").read_text() == (WATCHED if "RT501" in codes else UNWATCHED)


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ("", ["--select", "RT999"]),
        ("[tool.retape]\nignore = ['E501']", []),
        ("[tool.retape]\nignore = 'RT501'", []),
        ("[tool.retape]\nselct = []", []),
        ("[tool.retape", []),
    ],
)
def test_a_bad_setting_is_an_error(settings, options, tmp_path):
    write(tmp_path, {"main.py": "", "pyproject.toml": settings})
    result = retape("check", *options, tmp_path)
    assert result.status == 2 and "internal" not in result.err


@pytest.mark.parametrize(
    ("line", "addition", "is_silenced"),
    [
        ("(y, x)", "  # noqa", True),
        ("(y, x)", "  # noqa: E501, RT501", True),
        ("x * x", "  # type: ignore  # noqa:RT501", True),
        ("(y, x)", "  # noqa: RT502", False),
        ("(y, x)", "; note = '# noqa'", False),
    ],
)
def test_noqa(line, addition, is_silenced, tmp_path):
    write(tmp_path, UNWATCHED.replace(line, line + addition))
    assert check(tmp_path) == ((0, set()) if is_silenced else (1, {"RT501"}))


def test_a_rule_that_is_left_out_does_not_let_half_a_fix_through(tmp_path):
    program = UNWATCHED.replace("x * x", "x * x + tf.keras.Sequential().predict(x)")
    assert check("--fix", "--select", "RT501", write(tmp_path, program)) == (1, {"RT501"})
    assert (tmp_path / "main.py").read_text() == program


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("    ", "\t").encode("utf-8-sig"),
        lambda text: ("# coding: latin-1\n" + text.rstrip("\n")).encode("latin-1"),
    ],
    ids=["crlf", "tabs and bom", "latin-1 without a last line end"],
)
def test_every_other_byte_stays(save, tmp_path):
    write(tmp_path, {"main.py": save(UNWATCHED.replace("(y, x)", "(-y, x)"))})
    assert check("--fix", tmp_path) == (0, {"RT501", "RT508"})
    fixed = WATCHED.replace("slope", "    target = -y\nslope").replace("(y, x)", "(target, x)")
    assert (tmp_path / "main.py").read_bytes() == save(fixed)


def test_a_notebook_is_fixed_cell_by_cell(tmp_path):
    def notebook(*sources):
        cells = [
            {"cell_type": "code", "outputs": [], "source": s.splitlines(True)} for s in sources
        ]
        return json.dumps({"cells": cells, "nbformat": 4}, indent=1)

    first, rest = "%matplotlib inline\n", "tape.gradient(loss, x)"
    before, after = (text.rpartition("\nslope")[0] for text in (UNWATCHED, WATCHED))
    write(tmp_path, {"a.ipynb": notebook(first, before, f"loss = -y\n{rest}")})
    assert "a.ipynb:cell 3:2:1: RT508" in retape("check", "--fix", tmp_path).out.decode()
    fixed = notebook(first, after, f"with tape:\n    loss = -y\n{rest}")
    assert (tmp_path / "a.ipynb").read_text() == fixed


def test_callers_are_read_but_only_the_given_files_change(tmp_path):
    files = {
        "record.py": "import tensorflow as tf\ndef record(x):\n"
        "    with tf.GradientTape() as tape:\n        return x * x, tape\n",
        "main.py": "import tensorflow as tf\nfrom record import record\n"
        "x = tf.constant(1.0)\ny, tape = record(x)\ntape.gradient(y, x)\n",
    }
    before = contents(write(tmp_path, files))
    assert check("--fix", tmp_path / "main.py") == (1, {"RT501"})
    assert contents(tmp_path) == before
    assert check("--fix", tmp_path) == (0, {"RT501"})
    assert "tape.watch(x)" in (tmp_path / "record.py").read_text()


def test_a_source_that_may_be_a_variable_is_let_be(tmp_path):
    program = """
        import tensorflow as tf
        def slope(model, x):
            with tf.GradientTape() as tape:
                y = model(x)
            return tape.gradient(y, x)
        """
    assert check(write(tmp_path, program)) == (0, set())


def test_a_file_that_cannot_be_read_is_a_finding(tmp_path):
    write(tmp_path, {"broken.py": UNWATCHED + "print(slope\n", "new.py": UNWATCHED})
    assert check("--fix", tmp_path) == (1, {"RT402", "RT501"})
    assert (tmp_path / "new.py").read_text() == WATCHED


def test_python_2_is_checked_and_never_changed(tmp_path):
    write(tmp_path, old := UNWATCHED + "print slope\n")
    assert check("--fix", tmp_path) == (1, {"RT501"})
    assert (tmp_path / "main.py").read_text() == old


def test_source_text_cannot_send_commands_to_the_terminal(tmp_path):
    write(tmp_path, UNWATCHED.replace("x * x", "x * x  # \x1b[2J"))
    assert b"# \\x1b[2J" in retape("check", tmp_path).out


def test_a_report_is_written(tmp_path):
    retape("check", "--report", tmp_path / "out.sarif", write(tmp_path / "code", UNWATCHED))
    (result,) = json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"]
    assert result["ruleId"] == "RT501"


def test_check_needs_neither_tensorflow_nor_numpy(tmp_path):
    program = (
        "import sys; sys.modules.update(tensorflow=None, numpy=None, libcst=None)\n"
        "from migrate.cli import main; sys.exit(main(sys.argv[1:]))"
    )
    words = ["check", "--fix", "--", write(tmp_path, UNWATCHED)]
    assert subprocess.run([sys.executable, "-c", program, *words], cwd=ROOT).returncode == 0
    assert (tmp_path / "main.py").read_text() == WATCHED


def test_nothing_is_found_in_what_migrate_writes(tmp_path):
    groups = (g for g in (ROOT / "corpus/cases").iterdir() if g.name not in ("mistakes", "clean"))
    found = {}
    for case in (case for group in groups for case in group.iterdir()):
        copy = tmp_path / case.parent.name / case.stem
        if case.is_dir():
            shutil.copytree(case, copy)
        else:
            write(copy, {"main.py": case.read_bytes()})
        retape("migrate", "--write", "--unsafe", copy)
        found[case.stem] = check("--ignore", "RT530", copy)[1]
    assert len(found) > 50
    assert {name: codes for name, codes in found.items() if codes} == {}


def test_past_the_limit_of_work_each_tape_and_each_script_is_still_followed(tmp_path, monkeypatch):
    monkeypatch.setattr("migrate.checks.observe.lens._ENOUGH_STATEMENTS", 0)
    function = """
def {}(x):
    {}
    with tf.GradientTape() as tape:
        y = x * x
    return tape.gradient(y, x)
"""
    own = "x = tf.constant(1.0)"
    parts = [function.format(*row) for row in (("a", own), ("b", own), ("c", "pass"))]
    (tmp_path / "slopes.py").write_text("import tensorflow as tf\n" + "".join(parts))
    (tmp_path / "use.py").write_text("import slopes, tensorflow as tf\nslopes.c(tf.ones(1))\n")
    assert retape("check", tmp_path).out.count(b": RT501 ") == 3


def test_without_a_path_the_current_folder_is_checked(tmp_path, monkeypatch):
    write(tmp_path, "import tensorflow as tf\ndef f(y, x):\n    return tf.gradients(y, x)\n")
    monkeypatch.chdir(tmp_path)
    result = retape("check")
    assert (result.status, b"main.py:3:12: RT530" in result.out) == (1, True)


@pytest.mark.parametrize(
    ("package", "use"),
    [
        ("", "from lib.tapes import slope"),
        ("from .tapes import slope", "from lib import slope"),
        ("from . import tapes", "import lib\nslope = lib.tapes.slope"),
    ],
)
def test_a_caller_is_found_through_a_package(package, use, tmp_path):
    files = {
        "lib/__init__.py": package,
        "lib/tapes.py": "import tensorflow as tf\ndef slope(x):\n"
        "    with tf.GradientTape() as tape:\n        y = x * x\n    return tape.gradient(y, x)\n",
        "main.py": f"import tensorflow as tf\n{use}\nslope(tf.ones(1))\n",
    }
    assert check(write(tmp_path, files)) == (1, {"RT501"})
