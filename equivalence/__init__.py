"""Proves that code on tf.GradientTape computes what it did on tf.gradients.

Importing this package loads neither NumPy nor TensorFlow.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from equivalence.functions.assertion import Evidence, assert_equivalent

__all__ = ["Evidence", "assert_equivalent"]

DEVICE_VARIABLE = "RETAPE_DEVICE"


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from equivalence.functions import assertion

    return getattr(assertion, name)
