"""Notices `[0]` applied to a gradient itself.

tf.gradients returns a list, so `[0]` takes the gradient. On a tape's bare result it takes the
first row, which often broadcasts without an error. The harness compares the two versions' notes.
"""

from __future__ import annotations

import weakref
from typing import Any, Callable

import numpy as np
import tensorflow as tf


def _is_zero(key: Any) -> bool:
    return type(key) is int and key == 0


class _WatchedArray(np.ndarray):
    """A fetched gradient. Anything derived from it is a plain array again."""

    report: Callable[[], None] | None = None

    def __getitem__(self, key: Any) -> Any:
        if self.report is not None and _is_zero(key):
            self.report()
        return np.asarray(self)[key]

    def __array_wrap__(self, array: Any, *_: Any, **__: Any) -> Any:
        plain = np.asarray(array)
        return plain if plain.ndim else plain[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __str__(self) -> str:
        return str(np.asarray(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)


class IndexWatcher:
    def __init__(self) -> None:
        # By id, since tensors are not hashable. The weak reference removes its own entry.
        self._reports: dict[int, tuple[Any, Callable[[], None]]] = {}
        get_item = tf.Tensor.__getitem__

        def watched_get_item(tensor: Any, key: Any, *args: Any, **kwargs: Any) -> Any:
            if _is_zero(key) and id(tensor) in self._reports:
                self._reports[id(tensor)][1]()
            return get_item(tensor, key, *args, **kwargs)

        tf.Tensor.__getitem__ = watched_get_item

    def watch(self, tensor: Any, report: Callable[[], None]) -> None:
        key, reports = id(tensor), self._reports
        reports[key] = (weakref.ref(tensor, lambda _: reports.pop(key, None)), report)

    def follow(self, tensor: Any, value: Any) -> Any:
        """Go on watching a tensor in the array that a Session made of it."""
        if id(tensor) in self._reports and type(value) is np.ndarray and value.ndim:
            value = value.view(_WatchedArray)
            value.report = self._reports[id(tensor)][1]
        return value
