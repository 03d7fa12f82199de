"""A default run follows a large library's callers only for the calls that it may rewrite."""

from support import contents, retape, write

TF = "import tensorflow as tf\n"
LIBRARY = {
    "setup.py": "",
    "lib/__init__.py": "",
    "lib/bulk.py": "def filler():\n    return 1\n\n" * 7000,
}
SLOPE = (
    TF + "def slope(scale):\n    x = tf.constant(2.0)\n"
    "    return tf.gradients(tf.sin(x) * scale, x)\n"
)
OWN = TF + "def own():\n    x = tf.constant(2.0)\n    return tf.gradients(tf.sin(x), x)\n"
OF = TF + "def of(y, x):\n    return tf.gradients(y, x)\n"
CALLER = TF + (
    "from lib.of import of\n"
    "def run():\n    x = tf.constant(2.0)\n    y = tf.sin(x)\n    return of(y, x)\n"
)


def test_a_call_that_needs_proof_anyway_says_that_its_callers_were_left_out(tmp_path):
    write(tmp_path, {**LIBRARY, "lib/of.py": OF, "main.py": CALLER})
    before = contents(tmp_path)
    assert {"RT102", "RT109"} <= retape("migrate", "--write", tmp_path).codes
    assert contents(tmp_path) == before


def test_unsafe_follows_them(tmp_path, runner):
    old, new = (
        write(tmp_path / name, {**LIBRARY, "lib/of.py": OF, "main.py": CALLER}) for name in "ab"
    )
    assert "RT109" not in retape("migrate", "--write", "--unsafe", new).codes
    assert b"tape=tape" in contents(new)["main.py"]
    runner.assert_same(old, new)


def test_what_the_callers_pass_still_settles_a_call(tmp_path, runner):
    main = (
        "from lib.slope import slope\ndef other():\n    pass\ndef run():\n    return slope(3.0)\n"
    )
    files = {**LIBRARY, "lib/slope.py": SLOPE, "lib/of.py": OF, "main.py": main}
    old, new = (write(tmp_path / name, files) for name in "ab")
    retape("migrate", "--write", new)
    assert b"tf.gradients" not in contents(new)["lib/slope.py"]
    assert b"tf.gradients" in contents(new)["lib/of.py"]
    runner.assert_same(old, new)


def test_a_hazard_in_a_caller_holds_back_a_call_that_looks_fine_alone(tmp_path):
    main = TF + (
        "from lib.own import own\n"
        "with tf.compat.v1.get_default_graph().gradient_override_map({'Sin': 'Identity'}):\n"
        "    own()\n"
    )
    write(tmp_path, {**LIBRARY, "lib/own.py": OWN, "lib/of.py": OF, "main.py": main})
    before = contents(tmp_path)
    assert "RT201" in retape("migrate", "--write", tmp_path).codes
    assert contents(tmp_path) == before


def test_a_script_is_followed_in_full_although_it_names_only_a_call_that_is_left(tmp_path):
    table = "from lib import own\nTABLE = dict(vars(own))\n"
    main = TF + (
        "from lib.table import TABLE\nfrom lib.apply import apply\n"
        "import sonnet\napply(sonnet.Linear(1))\n"
        "with tf.compat.v1.get_default_graph().gradient_override_map({'Sin': 'Identity'}):\n"
        "    TABLE['own']()\n"
    )
    apply = TF + "def apply(f):\n    x = tf.constant(2.0)\n    return tf.gradients(f(x), x)\n"
    files = {"lib/own.py": OWN, "lib/table.py": table, "lib/apply.py": apply, "main.py": main}
    write(tmp_path, {**LIBRARY, **files})
    before = contents(tmp_path)
    assert "RT201" in retape("migrate", "--write", tmp_path).codes
    assert contents(tmp_path) == before


def test_a_second_run_changes_nothing_in_a_call_that_uses_a_rewritten_result(tmp_path):
    steps = TF + (
        "def steps(scale):\n    x = tf.constant(2.0)\n    slope = tf.gradients(tf.sin(x), x)[0]\n"
        "    return tf.gradients(slope * scale, slope)\n"
    )
    write(tmp_path, {**LIBRARY, "lib/steps.py": steps})
    retape("migrate", "--write", tmp_path)
    once = contents(tmp_path)
    retape("migrate", "--write", tmp_path)
    assert contents(tmp_path) == once
