"""Time `retape migrate --write` beside `tf_upgrade_v2 --intree`, and on inputs that grow.

python corpus/benchmarks/migrate_speed.py [FOLDER...]
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

TOOLS = Path(sys.executable).parent
ROUNDS = 3
HEADER = "import tensorflow as tf\n\n"
BODY = "    x = tf.constant(1.0)\n    y = tf.sin(x)\n    g = tf.gradients(y, x)\n"
Files = dict[str, str]


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s and {self.megabytes:.0f} MB"


def cost(tool: str, *words: str | Path) -> Cost:
    start = time.perf_counter()
    silent = subprocess.DEVNULL
    process = subprocess.Popen([TOOLS / tool, *words], stdout=silent, stderr=silent)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if tool == "retape" and process.returncode not in (0, 1):
        raise SystemExit(f"retape failed on {words}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def one_round(folder: Path) -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, "copy"))
        outputs = "--outtree", f"{scratch}/upgraded", "--reportfile", f"{scratch}/report.txt"
        theirs = cost("tf_upgrade_v2", "--intree", copy, *outputs).seconds
        check = cost("retape", "check", copy).seconds
        return theirs, check, cost("retape", "migrate", "--write", copy).seconds


def beside_peer(folder: Path) -> tuple[float, float]:
    rounds = [one_round(folder) for _ in range(ROUNDS)]
    theirs, check, ours = map(statistics.median, zip(*rounds, strict=True))
    ratio = f"{ours:.2f} s against {theirs:.2f} s, {theirs / ours:.1f}x"
    print(f"{folder.name}: {ratio}; check {check:.2f} s", flush=True)
    return ours, theirs


def many_files(count: int) -> Files:
    return {f"model_{number}.py": f"{HEADER}def build():\n{BODY}" for number in range(count)}


def many_sites(count: int) -> Files:
    return {"model.py": f"{HEADER}def build():\n{BODY * count}"}


def chained_sites(count: int) -> Files:
    link = "    y = tf.sin(y)\n    g = tf.gradients(y, x)\n"
    return {"model.py": f"{HEADER}def build():\n    x = y = tf.constant(1.0)\n{link * count}"}


def deep_calls(count: int) -> Files:
    chain = "".join(f"def f{n}(y, x):\n    return f{n + 1}(y * 2, x)\n\n" for n in range(count))
    last = f"def f{count}(y, x):\n    return tf.gradients(y, x)\n\n"
    return {"model.py": f"{HEADER}{chain}{last}x = tf.constant(1.0)\nf0(x, x)\n"}


def many_lines(count: int) -> Files:
    """Files of 250 lines, of which one in twenty has a call."""
    layer = "def layer_{}(x, w):\n    y = tf.matmul(x, w) + 1.0\n    return tf.tanh(y)\n\n\n"
    filler = HEADER + "".join(layer.format(number) for number in range(49)) + "def build():\n"
    bodies = (BODY if number % 20 == 0 else "    pass\n" for number in range(count // 250))
    return {f"part_{number}.py": filler + body for number, body in enumerate(bodies)}


def growth(make: Callable[[int], Files], count: int) -> None:
    costs = []
    for size in (count, 10 * count):
        with tempfile.TemporaryDirectory() as scratch:
            for name, text in make(size).items():
                Path(scratch, name).write_text(text)
            costs.append(cost("retape", "migrate", "--write", scratch))
    print(f"{make.__name__}: {count} in {costs[0]}, {10 * count} in {costs[1]}", flush=True)


def main() -> None:
    example = Path(__file__).parents[1] / "example/train.py"
    with tempfile.TemporaryDirectory() as scratch:
        alone = shutil.copy(example, scratch)
        for words in (["--help"], ["migrate", alone], ["check", alone]):
            print(f"{words[0]}: {sorted(cost('retape', *words) for _ in range(5))[2]}")
    growth(many_files, 200)
    growth(many_sites, 200)
    growth(chained_sites, 100)
    growth(deep_calls, 40)
    growth(many_lines, 100_000)
    if pairs := [beside_peer(Path(folder)) for folder in sys.argv[1:]]:
        ours, theirs = map(sum, zip(*pairs, strict=True))
        print(f"in all: {ours:.1f} s against {theirs:.1f} s, {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
