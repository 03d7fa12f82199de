"""Files as people save them, files that cannot be read, and writing that lands whole."""

import errno
import json
import os
import signal
import subprocess

import pytest
from support import contents, retape, write

BEFORE = """\
import tensorflow as tf
def run():
    x = tf.constant(2.0)  # café
    y = tf.sin(x)

    return tf.gradients(y * x, x)[0]
"""
AFTER = """\
import tensorflow as tf
def run():
    x = tf.constant(2.0)  # café
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(x)
        y = tf.sin(x)
        target = y * x

    return tape.gradient(target, x)
"""
SAVED = {
    "plain": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "latin-1": lambda text: ("# coding: latin-1\n" + text).encode("latin-1"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "two spaces": lambda text: text.replace("    ", "  ").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "form feed and odd spacing": lambda text: ("\f\ntry: pass\nexcept E : pass \n" + text).encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_only_the_edit_changes_and_git_takes_the_diff(save, tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"my model.py": save(BEFORE)}))
    preview = retape("migrate", ".")
    assert (preview.status, contents(tmp_path)) == (1, {"my model.py": save(BEFORE)})
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=preview.out, check=True)
    assert contents(tmp_path) == {"my model.py": save(AFTER)}


def test_an_upper_case_extension_is_read(tmp_path):
    assert retape("migrate", "--write", write(tmp_path, {"A.PY": BEFORE})).status == 0
    assert contents(tmp_path) == {"A.PY": AFTER.encode()}


def test_the_mode_stays(tmp_path):
    path = write(tmp_path, BEFORE) / "main.py"
    path.chmod(0o750)
    assert retape("migrate", "--write", path).status == 0
    assert (path.read_text(), path.stat().st_mode & 0o777) == (AFTER, 0o750)


def test_out_writes_a_copy(tmp_path):
    project = write(tmp_path / "project", {"main.py": BEFORE, "data.txt": "1"})
    assert retape("migrate", "--out", project / "copy", project).status == 0
    assert contents(project / "copy") == {"main.py": AFTER.encode(), "data.txt": b"1"}
    assert (project / "main.py").read_text() == BEFORE
    assert retape("migrate", "--out", project / "copy", project).status == 2


def test_ignored_files_and_environments_are_skipped(tmp_path):
    skipped = ["build/a.py", "src/made.py", "env/lib/a.py", ".ipynb_checkpoints/a.py"]
    files = dict.fromkeys([*skipped, "src/kept.py"], BEFORE)
    rules = {".gitignore": "build/\n", "src/.gitignore": "*.py\n!kept.py\n", "env/pyvenv.cfg": ""}
    assert retape("migrate", "--write", write(tmp_path, files | rules)).status == 0
    assert [name for name, raw in contents(tmp_path).items() if b"tape" in raw] == ["src/kept.py"]


CALL = "g = tf.gradients(y, x)\n"
UNREADABLE = {
    "RT401": ("old.py", CALL + "print 'done'\n"),
    "RT402": ("broken.py", CALL + "def (:\n"),
    "RT403": ("cut.ipynb", '{"cells": [{"source": "tf.gradients(y, x)'),
    "RT404": ("deep.py", CALL + "z = " + " + ".join(["x"] * 20_000)),
    "RT405": ("wide.py", CALL.encode("utf-16")),
}


@pytest.mark.parametrize("code", UNREADABLE)
def test_an_unreadable_file_is_named_and_the_others_go_on(code, migrated):
    name, text = UNREADABLE[code]
    old, new, result = migrated({name: text, "main.py": BEFORE})
    assert (result.status, result.codes) == (1, {code})
    assert name in result.err
    assert contents(new) == contents(old) | {"main.py": AFTER.encode()}


@pytest.mark.parametrize("function", ["fsync", "replace"])
def test_a_full_disk_changes_nothing(function, tmp_path, monkeypatch):
    before = contents(write(tmp_path, dict.fromkeys(["a.py", "b.py", "c.py"], BEFORE)))
    real, calls = getattr(os, function), []

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(os, function, failing)
    result = retape("migrate", "--write", tmp_path)
    assert (result.status, contents(tmp_path)) == (2, before)
    assert "No space left" in result.err


def test_ctrl_c_does_not_split_an_edit(tmp_path, monkeypatch):
    write(tmp_path, dict.fromkeys(["a.py", "b.py"], BEFORE))
    replace = os.replace
    monkeypatch.setattr(os, "replace", lambda *a: (replace(*a), signal.raise_signal(signal.SIGINT)))
    assert retape("migrate", "--write", tmp_path).status == 130
    assert contents(tmp_path) == dict.fromkeys(["a.py", "b.py"], AFTER.encode())


def notebook(*sources):
    code = {"cell_type": "code", "execution_count": 1, "metadata": {"tags": ["é"]}}
    output = {"output_type": "stream", "name": "stdout", "text": ["tf.gradients(y, x)\n"]}
    cells = [code | {"outputs": [output], "source": s.splitlines(True)} for s in sources]
    cells.insert(1, {"cell_type": "markdown", "metadata": {}, "source": ["tf.gradients(y, x)"]})
    return {"cells": cells, "metadata": {"scale": 1.50}, "nbformat": 4, "nbformat_minor": 2}


@pytest.mark.parametrize("indent", [1, None])
def test_a_notebook_is_one_program(indent, migrated, runner):
    cells = [
        "%matplotlib inline\nimport tensorflow.compat.v1 as tf\ntf.disable_v2_behavior()",
        "w = tf.Variable(2.0)\nh = tf.sin(w)",
        "%%bash\nls | wc",
        "%%time\n!ls\nloss = h * w  # é\n",
        "g = tf.gradients(loss, [w])\nsess = tf.Session()\n"
        "sess.run(w.initializer)\nprint(sess.run(g))",
    ]
    saved = json.dumps(notebook(*cells), indent=indent, ensure_ascii=False)
    old, new, result = migrated({"a.ipynb": saved.encode()})
    assert result.status == 0, result.err
    after = json.loads((new / "a.ipynb").read_bytes())
    sources = ["".join(c["source"]) for c in after["cells"] if c["cell_type"] == "code"]
    assert sources[3] == "%%time\n!ls\nwith tape:\n    loss = h * w  # é\n"
    assert (new / "a.ipynb").read_text() == json.dumps(
        notebook(*sources), indent=indent, ensure_ascii=False
    )
    for folder, texts in ((old, cells), (new, sources)):
        lines = "\n".join(text for text in texts if "%%bash" not in text).splitlines()
        write(folder, "\n".join(line for line in lines if not line.startswith(("%", "!"))))
    runner.assert_same(old, new)
