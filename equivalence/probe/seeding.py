"""Gives both runs the same draws wherever the program itself chose no seed.

Replay cannot reach a random number that is baked into a constant or used by eager code.
"""

from __future__ import annotations

import itertools
import random
import sys
from typing import Any


def seed_numpy(seed: int) -> None:
    sys.modules["numpy.random"].seed(seed)
    # Unseeded generators take their entropy from this function. NumPy 1.18 hides the module.
    for name in ("numpy.random.bit_generator", "numpy.random._bit_generator"):
        if name in sys.modules:
            vars(sys.modules[name])["randbits"] = random.Random(seed).getrandbits


def seed_tensorflow(seed: int) -> None:
    """Number the unseeded random ops. A graph seed would not do: TF 1.15 counts all ops."""
    import tensorflow as tf
    from tensorflow.python.eager import context
    from tensorflow.python.framework import random_seed

    get_seed = random_seed.get_seed
    numbers = itertools.count(seed)

    def get_numbered_seed(op_seed: int | None) -> Any:
        eager = tf.executing_eagerly()
        shared = context.global_seed() if eager else tf.compat.v1.get_default_graph().seed
        return get_seed(next(numbers) if op_seed is None and shared is None else op_seed)

    random_seed.get_seed = get_numbered_seed
