"""Write both versions of the corpus cases as StableHLO, for a GPU machine without TensorFlow.

python corpus/benchmarks/gpu/export.py FOLDER

Each evaluation of gradients becomes a module and a file of arguments. Variables, feeds and float
constants are all arguments, so that the compiler cannot do the arithmetic beforehand on the CPU.
"""

import contextlib
import io
import multiprocessing
import runpy
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from migrate.analysis.project import Project
from migrate.migration import Migrator
from migrate.source.discover import discover
from migrate.source.write import write_in_place

CORPUS = Path(__file__).parents[2]
STEPS = ("weights", "saliency", "two_networks", "gradient_penalty", "pinn")
MOST_EVALUATIONS = 3
RUN = tf.Session.run


def export(session: tf.Session, tensors: list[tf.Tensor], feeds: dict[Any, Any], to: Path) -> None:
    names = [tensor.name for tensor in tensors]
    frozen = tf.graph_util.convert_variables_to_constants(
        session, session.graph.as_graph_def(), [tensor.op.name for tensor in tensors]
    )
    values = {
        f"{node.name}:0": tf.make_ndarray(node.attr["value"].tensor)
        for node in frozen.node
        if node.op == "Const" and tf.as_dtype(node.attr["dtype"].type).is_floating
    }
    present = {node.name for node in frozen.node}
    for key, value in feeds.items():
        fed = session.graph.as_graph_element(key)
        if fed.op.name in present:
            values[fed.name] = np.asarray(value, fed.dtype.as_numpy_dtype)
    arguments = {name: value for name, value in values.items() if value.dtype.kind == "f"}

    def compute(*given: tf.Tensor) -> list[tf.Tensor]:
        inputs = {name: tf.constant(values[name]) for name in values.keys() - arguments.keys()}
        return tf.import_graph_def(frozen, inputs | dict(zip(arguments, given, strict=True)), names)

    on_cpu = RUN(session, tensors, feeds)
    with tf.compat.v2.__internal__.eager_context.eager_mode():
        function = tf.function(compute, jit_compile=True, autograph=False)
        text = function.experimental_get_compiler_ir(*map(tf.constant, arguments.values()))
        module = text(stage="stablehlo")
    to.with_suffix(".mlir").write_text(module)
    np.savez_compressed(to.with_suffix(".in.npz"), *arguments.values())
    np.savez_compressed(to.with_suffix(".out.npz"), *on_cpu)


def export_program(script: Path, step: str | None, prefix: Path) -> None:
    """Runs in a process of its own, as the program may flip TensorFlow's switches."""
    evaluations = 0

    def run(session: tf.Session, fetches: Any, feed_dict: Any = None, **options: Any) -> Any:
        nonlocal evaluations
        found = [f for f in tf.nest.flatten(fetches) if isinstance(f, tf.Tensor | tf.IndexedSlices)]
        if (found := [f for f in found if f.dtype.is_floating]) and evaluations < MOST_EVALUATIONS:
            evaluations += 1
            with session.graph.as_default():
                tensors = [tf.identity(tf.convert_to_tensor(tensor)) for tensor in found]
            to = prefix.with_name(f"{prefix.name}-{evaluations}")
            try:
                export(session, tensors, feed_dict or {}, to)
            except (tf.errors.OpError, ValueError, AssertionError) as error:
                to.with_suffix(".error").write_text(str(error))
        return RUN(session, fetches, feed_dict, **options)

    tf.Session.run = run
    sys.path.insert(0, str(script.parent))
    with contextlib.redirect_stdout(io.StringIO()):
        if not step and b"\ndef run()" not in script.read_bytes():
            runpy.run_path(str(script), run_name="__main__")
            return
        with tf.Graph().as_default(), tf.Session() as session:
            names = runpy.run_path(str(script))
            results = getattr(names["Model"](), step)() if step else names["run"]()
            session.run(tf.global_variables_initializer())
            session.run([result for result in tf.nest.flatten(results) if result is not None])


def export_both(case: Path, main: str, step: str | None, name: str, folder: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        old, new = Path(scratch, "old"), Path(scratch, "new")
        if case.is_dir():
            shutil.copytree(case, old)
        else:
            old.mkdir()
            shutil.copy(case, old / main)
        shutil.copytree(old, new)
        changes = Migrator(Project(discover([new]))).migrate().changes
        if not changes:
            return "not rewritten"
        write_in_place(changes)
        for tree in (old, new):
            arguments = tree / main, step, folder / f"{name}-{tree.name}"
            process = multiprocessing.get_context("fork").Process(
                target=export_program, args=arguments
            )
            process.start()
            process.join()
    modules = folder.glob(f"{name}-old-*.mlir")
    has_pair = any((folder / path.name.replace("-old-", "-new-")).exists() for path in modules)
    return "exported" if has_pair else "not compiled"


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True)
    tf.logging.set_verbosity(tf.logging.ERROR)
    tf.config.experimental.enable_tensor_float_32_execution(False)  # as the harness does
    cases = [
        case for g in ("local", "program", "traps") for case in (CORPUS / "cases" / g).iterdir()
    ]
    jobs = [(case, "main.py", None, f"case-{case.stem}") for case in sorted(cases)]
    jobs += [(CORPUS / "benchmarks/steps", "legacy.py", step, f"step-{step}") for step in STEPS]
    jobs = [job for job in jobs if job[0].name != "__pycache__"]
    print(dict(Counter(export_both(*job, folder) for job in jobs)))


if __name__ == "__main__":
    main()
