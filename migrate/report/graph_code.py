"""Find the TF1 idioms that keep a program from running eagerly, whatever its gradients do.

It goes by each file's own imports. It does not see an idiom that another module wraps or
re-exports, nor one in a file that cannot be read.
"""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from migrate.analysis import syntax, tf_names
from migrate.analysis.project import Source
from migrate.analysis.reach import spelling


class Idiom(NamedTuple):
    pattern: str
    """Matches a dotted name from its start, with `tensorflow` for any spelling of it."""
    remedy: str


_OPTIMIZERS = "Optimizer.compute_gradients and minimize"
IDIOMS = {
    "Eager execution turned off": Idiom(
        r"tensorflow\.disable_(v2_behavior|eager_execution)$",
        "Remove these last, once nothing else in this list is left.",
    ),
    "Placeholders": Idiom(
        r"(tensorflow|.*keras\.backend)\.(sparse[._])?placeholder(_with_default)?$",
        "Make each one an argument of the function that computes the step.",
    ),
    "Sessions": Idiom(
        r"tensorflow\.((Interactive)?Session|get_default_session|estimator\.(tpu\.TPU)?Estimator"
        r"|train\.(\w*Monitored\w*Session|Supervisor))$|.*keras\.backend\.[gs]et_session$",
        "Call the step as a function, under @tf.function if it has to be fast.",
    ),
    "tf.contrib": Idiom(
        r"tensorflow\.contrib\b",
        "It is not in TensorFlow 2. Take each symbol from core TensorFlow, or from the package"
        " that inherited it, such as tf-slim.",
    ),
    "Collections": Idiom(
        r"tensorflow\.(get_collection(_ref)?|add_to_collections?"
        r"|(trainable|global|local|model|all)_variables|losses\.get_\w+)$",
        "Keep variables and losses on the objects that own them, as a Keras model does.",
    ),
    "v1 layers and get_variable": Idiom(
        r"tensorflow\.(layers\.\w+|get_variable|nn\.(rnn_cell\.\w+|\w*(dynamic|static)\w*_rnn))$",
        "Use Keras layers, or keep the code under tf.compat.v1.keras.utils."
        "track_tf1_style_variables.",
    ),
    _OPTIMIZERS: Idiom(
        r"(?!)",  # they are methods, which imports do not name
        "They call tf.gradients inside. Take the gradient from a tape, and call apply_gradients.",
    ),
}
_ANY = re.compile("|".join(f"(?P<i{n}>{idiom.pattern})" for n, idiom in enumerate(IDIOMS.values())))
_WORTH_PARSING = re.compile(rb"tensorflow|keras|\btf\.|\.minimize\(|\.compute_gradients\(")
_OTHER_MINIMIZERS = {"scipy", "lmfit", "jax", "tensorflow_probability", "skopt", "cma", "pymoo"}


def find(source: Source) -> Iterator[tuple[str, ast.expr]]:
    if not _WORTH_PARSING.search(source.raw) or not source.parsed:
        return
    index, kinds = source.index, list(IDIOMS)
    aliases = _aliases(source)
    for name in index.reads.keys() & {"tf", "K", *index.imports, *aliases}:
        for node in index.reads[name]:
            if not isinstance(node, ast.Name):
                continue
            whole = _whole(source, node)
            spelled = spelling(source, whole)
            if not spelled and name in aliases:
                spelled = aliases[name] + ast.unparse(whole).removeprefix(name)
            if match := _ANY.match(_public(spelled or "")):
                yield kinds[int(str(match.lastgroup)[1:])], whole
    for method in ("minimize", "compute_gradients"):
        for node in index.reads.get(method, []):
            if isinstance(node, ast.Attribute) and _is_optimizer_call(source, node):
                yield _OPTIMIZERS, node
    for method in ("test_session", "cached_session"):  # of tf.test.TestCase
        for node in index.reads.get(method, []):
            if isinstance(node, ast.Attribute):
                yield "Sessions", node


def _public(name: str) -> str:
    """Such as tensorflow.placeholder for tensorflow.python.ops.array_ops.placeholder."""
    name = re.sub(r"^tensorflow\.python\.layers\.\w+\.", "tensorflow.layers.", name)
    name = re.sub(r"^tensorflow\.python\.(ops|client|framework)\.\w+\.", "tensorflow.", name)
    return tf_names.canonical(name)


def _aliases(source: Source) -> dict[str, str]:
    """Names such as `slim` after `slim = tf.contrib.slim`."""
    return {
        statement.targets[0].id: spelled
        for statement in source.document.tree.body
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name)
        if (spelled := spelling(source, statement.value))
    }


def _whole(source: Source, node: ast.expr) -> ast.expr:
    while isinstance(parent := source.index.parent[node], ast.Attribute):
        node = parent
    return node


def _is_optimizer_call(source: Source, method: ast.Attribute) -> bool:
    """Those that are given a tape or a function to run already work eagerly."""
    call = source.index.parent[method]
    if not isinstance(call, ast.Call) or call.func is not method:
        return False
    if any(keyword.arg == "tape" for keyword in call.keywords):
        return False
    if call.args and isinstance(call.args[0], ast.Lambda):
        return False
    for alias in source.index.imports.get((syntax.dotted(method) or [""])[0], []):
        module = getattr(source.index.parent[alias], "module", None) or alias.name
        if module.partition(".")[0] in _OTHER_MINIMIZERS:
            return False
    return True
