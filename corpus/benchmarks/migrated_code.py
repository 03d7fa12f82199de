"""The cost of the code that retape writes, as ratios.

In a graph it is set against the original, and eagerly against a careful migration by hand.

python corpus/benchmarks/migrated_code.py
"""

import os
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

PROGRAMS = Path(__file__).with_name("steps")
ROUNDS, STEPS = 25, 4
NAMES = ("weights", "saliency", "two_networks", "gradient_penalty", "pinn")
# Each row's title, its step, and the class in by_hand.py that it is set against.
ROWS = [*((name, name, "Model") for name in NAMES), ("pinn, calls merged", "pinn", "Merged")]
Step = Callable[[], Any]


def migrated(legacy: Path, scratch: str) -> Path:
    shutil.copy(legacy.with_name("networks.py"), scratch)
    copy = Path(shutil.copy(legacy, scratch))
    command = [sys.executable, "-m", "migrate", "migrate", "--write", str(copy)]
    subprocess.run(command, check=True, capture_output=True)
    return copy


def step_of(path: Path, name: str, cls: str = "Model") -> Step:
    model = runpy.run_path(str(path))[cls]()
    return lambda: getattr(model, name)()


def time_ratio(ours: Step, theirs: Step) -> float:
    """The median over interleaved rounds, in CPU time."""

    def seconds(step: Step) -> float:
        start = time.process_time()
        for _ in range(STEPS):
            step()
        return time.process_time() - start

    ratios = []
    for number in range(ROUNDS):
        spent = {step: seconds(step) for step in (ours, theirs)[:: (-1) ** number]}
        ratios.append(spent[ours] / spent[theirs])
    return statistics.median(ratios)


def peak_bytes(step: Step) -> int:
    tf.config.experimental.reset_memory_stats("CPU:0")
    before = tf.config.experimental.get_memory_info("CPU:0")["current"]
    step()
    return int(tf.config.experimental.get_memory_info("CPU:0")["peak"] - before)


def main() -> None:
    os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "true"  # the allocator that keeps statistics
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    sys.path.insert(0, str(PROGRAMS))
    print(f"{'':20}{'graph time':>12}{'eager time':>12}{'eager memory':>14}")
    with tempfile.TemporaryDirectory() as scratch:
        legacy = PROGRAMS / "legacy.py"
        paths = legacy, migrated(legacy, scratch)
        for title, name, cls in ROWS:
            original, ours = (step_of(path, name) for path in paths)
            by_hand = step_of(PROGRAMS / "by_hand.py", name, cls)
            original, compiled = (tf.function(step, autograph=False) for step in (original, ours))
            for other in (compiled, ours, by_hand):
                for expected, found in zip(original(), other(), strict=True):
                    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())
            graph, eager = time_ratio(compiled, original), time_ratio(ours, by_hand)
            memory = peak_bytes(ours) / peak_bytes(by_hand)
            print(f"{title:20}{graph:12.2f}{eager:12.2f}{memory:14.2f}", flush=True)


if __name__ == "__main__":
    main()
