"""Time `retape migrate --write` beside `tf_upgrade_v2 --intree`, and on inputs that grow.

python corpus/benchmarks/migrate_speed.py [FOLDER...]
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

TOOLS = Path(sys.executable).parent
HEADER = "import tensorflow as tf\n\n"
BODY = "    x = tf.constant(1.0)\n    y = tf.sin(x)\n    g = tf.gradients(y, x)\n"


def seconds(*command: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, capture_output=True, check=False)
    return time.perf_counter() - start


def beside_peer(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, "copy"))
        outputs = "--outtree", f"{scratch}/upgraded", "--reportfile", f"{scratch}/report.txt"
        theirs = seconds(TOOLS / "tf_upgrade_v2", "--intree", copy, *outputs)
        ours = seconds(TOOLS / "retape", "migrate", "--write", copy)
    print(f"{folder.name}: {ours:.2f} s against {theirs:.2f} s, {theirs / ours:.1f}x", flush=True)


def many_files(count: int) -> dict[str, str]:
    return {f"model_{number}.py": f"{HEADER}def build():\n{BODY}" for number in range(count)}


def many_sites(count: int) -> dict[str, str]:
    return {"model.py": f"{HEADER}def build():\n{BODY * count}"}


def deep_calls(count: int) -> dict[str, str]:
    chain = "".join(f"def f{n}(y, x):\n    return f{n + 1}(y * 2, x)\n\n" for n in range(count))
    last = f"def f{count}(y, x):\n    return tf.gradients(y, x)\n\n"
    return {"model.py": f"{HEADER}{chain}{last}x = tf.constant(1.0)\nf0(x, x)\n"}


def growth(make: Callable[[int], dict[str, str]], count: int) -> None:
    times = []
    for size in (count, 10 * count):
        with tempfile.TemporaryDirectory() as scratch:
            for name, text in make(size).items():
                Path(scratch, name).write_text(text)
            times.append(seconds(TOOLS / "retape", "migrate", "--write", scratch))
    print(f"{make.__name__}: {count} in {times[0]:.2f} s, {10 * count} in {times[1]:.2f} s")


def main() -> None:
    example = Path(__file__).parents[1] / "example/train.py"
    print(f"--help: {seconds(TOOLS / 'retape', '--help'):.2f} s")
    print(f"one file: {seconds(TOOLS / 'retape', 'migrate', example):.2f} s")
    for make, count in ((many_files, 100), (many_sites, 100), (deep_calls, 20)):
        growth(make, count)
    for folder in sys.argv[1:]:
        beside_peer(Path(folder))


if __name__ == "__main__":
    main()
