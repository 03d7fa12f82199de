"""Calls that are passed over, and callers that never name what they call."""

import pytest
from support import contents, retape, write

TF = "import tensorflow.compat.v1 as tf\n"
PASSED_OVER = {
    "a list that is kept": """
        class Holder: pass
        holder, first, second = Holder(), [], []
        def keep(terms): holder.terms = terms
        def choose(terms): keep(terms)
        choose(first); choose(first); choose(first); choose(first); choose(second)
        x = tf.constant(2.0)
        second.append(tf.sin(x))
        y = x * x + sum(holder.terms)
    """,
    "a method of a table": """
        table = {}
        find = table.get
        def extra(): return find("penalty", 0.0)
        def term(): return extra()
        term(); term(); term()
        x = tf.constant(2.0)
        table["penalty"] = tf.sin(x)
        y = x * x + term()
    """,
    "a view of an argument": """
        def view(table): return collections.ChainMap(table)
        def make(table): return view(table)
        first, second = {}, {}
        make(first); make(first); make(first)
        seen = make(second)
        x = tf.constant(2.0)
        second["penalty"] = tf.sin(x)
        y = x * x + seen["penalty"]
    """,
    "a view of the result": """
        def both():
            table = {}
            return table, collections.ChainMap(table)
        def make(): return both()
        make(); make(); make()
        table, seen = make()
        x = tf.constant(2.0)
        table["penalty"] = tf.sin(x)
        y = x * x + seen["penalty"]
    """,
    "a new overload": """
        @functools.singledispatch
        def penalty(kind): return 0.0
        def extra(): return penalty(1)
        def term(): return extra()
        term(); term(); term()
        x = tf.constant(2.0)
        penalty.register(int, lambda kind, value=tf.sin(x): value)
        y = x * x + term()
    """,
    "a new global": """
        global penalty_1
        def extra(): return sum(globals().get("penalty_%d" % n, 0.0) for n in range(20))
        def term(): return extra()
        term(); term(); term()
        x = tf.constant(2.0)
        penalty_1 = tf.sin(x)
        y = x * x + term()
    """,
}


@pytest.mark.parametrize("name", PASSED_OVER)
def test_a_call_that_handled_only_data_is_followed_once_that_matters(name, tmp_path, runner):
    start = f"import collections, functools\n{TF}"
    text = f"{start}def run():{PASSED_OVER[name]}    return tf.gradients(y, x)\n"
    old, new = (write(tmp_path / side, text) for side in "ab")
    assert retape("migrate", "--write", new).status == 0
    runner.assert_same(old, new, eager=False)


SLOPE = "x = tf.constant(2.0); return tf.gradients(tf.sin(x), x)\n"
OWN, OBJECT = f"def own(): {SLOPE}", f"class Own(Base):\n    def __call__(self): {SLOPE}"
# The file with the table, the file with the call, and how a third gets at the call.
TABLES = {
    "decorator": (
        "T = {}\ndef enter(name):\n    def add(f):\n        T[name] = f\n        return f\n"
        "    return add\ndef get(name): return T[name]",
        f"@enter('own')\n{OWN}",
        "get(name)",
    ),
    "function": ("T = {}\ndef enter(name, f): T[name] = f", f"{OWN}enter('own', own)", "T[name]"),
    "item": ("T = {}", f"{OWN}T['own'] = own", "T[name]"),
    "list": ("T = []", f"{OWN}T.append(own)", "T[0]"),
    "object": (
        "class Table:\n    def __init__(self): self.items = {}\n"
        "    def enter(self, f):\n        self.items[f.__name__] = f\n        return f\n"
        "    def get(self, name): return self.items[name]\nT = Table()",
        f"@T.enter\n{OWN}",
        "T.get(name)",
    ),
    "module": ("", OWN, "getattr(slopes, name)"),
    "globals": ("", f"{OWN}def find(name): return globals()[name]", "slopes.find(name)"),
    "import as": ("from lib.slopes import own as mine", OWN, "mine"),
    "annotated name": ("", f"{OWN}mine: object = own", "slopes.mine"),
    "unpacked name": ("", f"{OWN}mine, other = own, None", "slopes.mine"),
    "default": ("", f"{OWN}def mine(f=own): return f()", "slopes.mine"),
    "subclasses": ("class Base: pass", OBJECT, "Base.__subclasses__()[0]()"),
    "base class": (
        "class Base:\n    kinds = {}\n    def __init_subclass__(cls): cls.kinds['own'] = cls",
        OBJECT,
        "Base.kinds[name]()",
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_hazard_in_a_library_that_calls_through_a_table_is_seen(name, tmp_path):
    table, own, callee = TABLES[name]
    start = f"{TF}from lib.table import *\n"
    user = (
        f"{start}from lib import slopes\ndef go(name):\n"
        "    with tf.get_default_graph().gradient_override_map({'Sin': 'Identity'}):\n"
        f"        return {callee}()\n"
    )
    files = {"lib/table.py": table, "lib/slopes.py": start + own, "lib/user.py": user}
    write(tmp_path, {"setup.py": "", "lib/__init__.py": "", **files})
    before = contents(tmp_path)
    assert "RT201" in retape("migrate", "--write", tmp_path).codes
    assert contents(tmp_path) == before


FIT = f"""{TF}
def main():
    w = tf.Variable(2.0)
    slope = tf.gradients(tf.sin(w), w)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        print(session.run(slope))

if __name__ == "__main__":
    tf.disable_v2_behavior()
    main()
"""


@pytest.mark.parametrize(
    "start", ["importlib.import_module(name).main()", "import fit\neval(name).main()"]
)
def test_a_launcher_that_calls_main_gets_the_switch_too(start, tmp_path, runner):
    main = f"import importlib\n{TF}tf.disable_v2_behavior()\nname = 'FIT'.lower()\n{start}\n"
    old, new = (write(tmp_path / side, {"main.py": main, "fit.py": FIT}) for side in "ab")
    assert retape("migrate", "--write", new).status == 0
    runner.assert_same(old, new)


def test_a_function_of_a_module_that_is_chosen_at_run_time_keeps_its_signature(tmp_path):
    fit = f"{TF}def slope(y, x): return tf.gradients(y, x)\nx = tf.ones([])\ny = x * x\nslope(y, x)"
    main = f"import importlib\n{TF}def run(name, x):\n    module = importlib.import_module(name)\n"
    write(tmp_path, {"fit.py": fit, "main.py": main + "    return module.slope(x * x, x)\n"})
    assert "RT102" in retape("migrate", "--write", tmp_path).codes
    assert contents(tmp_path)["fit.py"].decode() == fit
