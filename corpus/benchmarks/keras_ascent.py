"""The time of 100 ascent steps through a migrated K.function, over the original's.

python corpus/benchmarks/keras_ascent.py

Each version has a process of its own, as eager execution is on or off for a whole process. They
take turns, and the figure is the median ratio of CPU time over the rounds.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

ROUNDS = 15
SIZES = {"32x32, 8 filters": (32, 8), "64x64, 16 filters": (64, 16)}
PROGRAM = """\
import sys
import time

import numpy as np
import tensorflow as tf
from tensorflow.keras import backend as K

tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)
if sys.argv[1] == "graph":
    tf.compat.v1.disable_eager_execution()

for line in sys.stdin:
    side, filters = map(int, line.split())
    rng = np.random.RandomState(0)
    image = net = tf.keras.Input((side, side, 3))
    for name in ("first", "second", "third"):
        net = tf.keras.layers.Conv2D(filters, 3, activation="relu", name=name)(net)
    model = tf.keras.Model(image, net)
    model.set_weights([rng.uniform(-0.1, 0.2, w.shape) for w in model.get_weights()])

    loss = K.mean(model.get_layer("third").output[:, :, :, 0])
    grads = K.gradients(loss, model.input)[0]
    grads /= K.sqrt(K.mean(K.square(grads))) + 1e-5
    iterate = K.function([model.input], [loss, grads])

    while sys.stdin.readline() == "run\\n":
        picture = np.full((1, side, side, 3), 0.5)
        start = time.process_time()
        for _ in range(100):
            value, direction = iterate([picture])
            picture += 0.01 * direction
        print(time.process_time() - start, value, flush=True)
"""


def ask(process: subprocess.Popen[str], line: str) -> list[float]:
    assert process.stdin and process.stdout
    print(line, file=process.stdin, flush=True)
    return [*map(float, process.stdout.readline().split())] if line == "run" else []


def main() -> None:
    environment = {**os.environ, "TF_USE_LEGACY_KERAS": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        old, new = (Path(scratch, name, "ascent.py") for name in ("old", "new"))
        for path in (old, new):
            path.parent.mkdir()
            path.write_text(PROGRAM)
        command = [sys.executable, "-m", "migrate", "migrate", "--write", str(new)]
        subprocess.run(command, check=True, capture_output=True)
        pipe = subprocess.PIPE
        processes = [
            stack.enter_context(
                subprocess.Popen(
                    [sys.executable, path, mode],
                    stdin=pipe,
                    stdout=pipe,
                    text=True,
                    env=environment,
                )
            )
            for path, mode in ((old, "graph"), (new, "graph"), (new, "eager"))
        ]
        print(f"{'':20}{'eager off':>12}{'eager on':>12}")
        for label, (side, filters) in SIZES.items():
            for process in processes:
                ask(process, f"{side} {filters}")
            rounds = [[ask(process, "run") for process in processes] for _ in range(ROUNDS)]
            values = [value for _, value in rounds[0]]
            assert max(values) - min(values) <= 1e-3 * max(values), values
            ratios = (statistics.median(r[n][0] / r[0][0] for r in rounds) for n in (1, 2))
            print(f"{label:20}" + "".join(f"{ratio:12.2f}" for ratio in ratios), flush=True)
            for process in processes:
                ask(process, "next")


if __name__ == "__main__":
    main()
