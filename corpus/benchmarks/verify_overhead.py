"""Time of a whole `retape verify` command, as a ratio to one plain run of the same steps.

    python corpus/benchmarks/verify_overhead.py [--python INTERPRETER] [--repeats N]

Plain runs and verifies alternate, so that a busy machine slows both alike.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from equivalence.options import RunOptions

PROGRAM = """\
import sys
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
tf.enable_resource_variables()
width, batch, steps = map(int, sys.argv[1:])
{source}

def network(h):
    for size in [width] * 6 + [1]:
        inputs = int(h.shape[1])
        h = tf.tanh(tf.matmul(h, tf.Variable(tf.random.normal([inputs, size]) / inputs**0.5)))
    return h

{derivatives}
loss = tf.reduce_mean(tf.square(u * u_x - 0.1 * u_xx))
train = tf.train.AdamOptimizer().minimize(loss)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(steps):
        session.run([loss, train], feeds())
"""
LEGACY = """\
u = network(x)
u_x = tf.gradients(u, x)[0]
u_xx = tf.gradients(u_x, x)[0]"""
TAPE = """\
with tf.GradientTape(persistent=True) as tape:
    tape.watch(x)
    u = network(x)
    u_x = tape.gradient(u, x)
u_xx = tape.gradient(u_x, x)"""
SOURCES = {
    "feeds": """\
x = tf.placeholder(tf.float32, [None, 2])
feeds = lambda: {x: np.random.rand(batch, 2)}""",
    "tf.data": """\
points = tf.data.Dataset.from_tensor_slices(np.float32(np.random.rand(4 * batch, 2)))
batches = points.shuffle(batch).repeat().map(tf.sqrt).batch(batch).prefetch(1)
x = tf.data.make_one_shot_iterator(batches).get_next()
feeds = dict""",
}
# Units in each of six hidden layers, and points in a batch.
SIZES = [(64, 256), (512, 2048)]


def clocks() -> NDArray[np.float64]:
    """Wall seconds, and CPU seconds of this process and its ended children."""
    return np.array([time.perf_counter(), sum(os.times()[:4])])


def measure(
    root: Path, source: str, command: list[str], repeats: int
) -> tuple[float, float, float]:
    """Medians: the seconds of a plain run, and the ratios in wall time and in CPU time."""
    for side, derivatives in {"old": LEGACY, "new": TAPE}.items():
        (root / side).mkdir(exist_ok=True)
        program = PROGRAM.format(source=source, derivatives=derivatives)
        (root / side / "train.py").write_text(program)
    verify = [sys.executable, "-m", "migrate", "verify", root / "old", root / "new", "--", *command]
    plain, ratios = [], []
    for _ in range(repeats):
        start = clocks()
        subprocess.run(command, cwd=root / "old", check=True, capture_output=True)
        middle = clocks()
        verified = subprocess.run(verify, check=False, capture_output=True, text=True)
        plain.append(middle - start)
        ratios.append((clocks() - middle) / plain[-1])
        if verified.returncode:
            sys.exit(verified.stdout + verified.stderr)
    wall, cpu = np.median(ratios, axis=0)
    return np.median(plain, axis=0)[0], wall, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="one that has TensorFlow")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        python = str(Path(arguments.python).absolute())
        print("| Width, batch | Input | Plain run | Verify, wall | CPU time |", flush=True)
        print("|---|---|---|---|---|")
        for (width, batch), source in itertools.product(SIZES, SOURCES):
            command = [python, "train.py", *map(str, (width, batch, RunOptions().steps))]
            seconds, wall, cpu = measure(root, SOURCES[source], command, arguments.repeats)
            row = f"| {width}, {batch} | {source} | {seconds:.1f} s | {wall:.2f}x | {cpu:.2f}x |"
            print(row, flush=True)


if __name__ == "__main__":
    main()
