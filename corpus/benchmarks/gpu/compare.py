"""Run what export.py wrote through JAX, and set the differences against verify's tolerances.

PYTHONPATH=. python corpus/benchmarks/gpu/compare.py FOLDER [--tf32]

It needs only JAX, on Python 3.12 or later. This tries the tolerances on a device's arithmetic. It
is not a run of the harness, and XLA's kernels are not the ones that TensorFlow uses by default.
"""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.backend import get_backend, get_compile_options

from equivalence.probe.values import compare

REPEATS = 5


def arrays(path: Path) -> list[Any]:
    with np.load(path) as stored:
        return list(stored.values())


def evaluate(module: Path, allows_tf32: bool) -> list[list[Any]]:
    text = module.read_text()
    text = text.replace("HIGHEST", "DEFAULT") if allows_tf32 else text
    backend = get_backend()
    program = backend.compile_and_load(text, backend.devices()[:1], get_compile_options(1, 1))
    given = [jax.device_put(array) for array in arrays(module.with_suffix(".in.npz"))]
    return [[np.asarray(result) for result in program.execute(given)] for _ in range(REPEATS)]


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    folder, allows_tf32 = Path(sys.argv[1]), "--tf32" in sys.argv
    severities: dict[str, list[tuple[float, str]]] = defaultdict(list)
    programs, unequal = set(), 0
    for old in sorted(folder.glob("*-old-*.mlir")):
        new = old.with_name(old.name.replace("-old-", "-new-"))
        # Some evaluations hold no gradient, and XLA draws other random numbers than TensorFlow.
        if not new.exists() or "gradients" not in old.read_text() or ".rng" in old.read_text():
            continue
        programs.add(old.name.partition("-old-")[0])
        (before, *again), (after, *_) = (evaluate(path, allows_tf32) for path in (old, new))
        unequal += sum(not np.array_equal(*pair) for pair in zip(before, after, strict=True))
        for title, expected, runs in (
            ("new against old, on the device", before, [after]),
            ("old against itself", before, again),
            (
                "new on the device against old on the CPU",
                arrays(old.with_suffix(".out.npz")),
                [after],
            ),
        ):
            for wanted, *found in zip(expected, *runs, strict=True):
                worst = max(compare(wanted, value).severity for value in found)
                severities[title].append((worst, old.stem))
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}: {len(programs)} programs")
    print(f"{unequal} tensors are not bit for bit the same in old and new")
    for title, found in severities.items():
        over = sorted({name for severity, name in found if severity > 1})
        worst, name = max(found)
        print(f"{title}: {sum(severity > 1 for severity, _ in found)} of {len(found)} tensors over")
        print(f"  the worst is {worst:.3g} of its tolerance, in {name}", *over, sep="\n    ")


if __name__ == "__main__":
    main()
