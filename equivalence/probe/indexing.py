"""Notices `[0]` applied to a gradient itself.

tf.gradients returns a list, so `[0]` takes the gradient. On a tape's bare result it takes the
first row, which often broadcasts without an error. The harness compares how many times in a row
each version does it.
"""

from __future__ import annotations

import weakref
from typing import Any, Callable

import numpy as np
import tensorflow as tf

Report = Callable[[int], None]


def _deeper(report: Report) -> Report:
    """Report one `[0]`, and return the report for what it gives."""
    report(1)
    return lambda depth: report(depth + 1)


def _is_zero(key: Any) -> bool:
    return type(key) is int and key == 0


class _WatchedArray(np.ndarray):
    """A fetched gradient. Anything else derived from it than `[0]` is a plain array again."""

    report: Report | None = None

    def __getitem__(self, key: Any) -> Any:
        item = np.asarray(self)[key]
        if self.report is not None and _is_zero(key):
            return _watched(item, _deeper(self.report))
        return item

    def __array_wrap__(self, array: Any, *_: Any, **__: Any) -> Any:
        plain = np.asarray(array)
        return plain if plain.ndim else plain[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __str__(self) -> str:
        return str(np.asarray(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)


def _watched(value: Any, report: Report) -> Any:
    if type(value) is np.ndarray and value.ndim:
        value = value.view(_WatchedArray)
        value.report = report
    return value


class IndexWatcher:
    def __init__(self) -> None:
        # By id, since tensors are not hashable. The weak reference removes its own entry.
        self._reports: dict[int, tuple[Any, Report]] = {}
        get_item = tf.Tensor.__getitem__

        def watched_get_item(tensor: Any, key: Any, *args: Any, **kwargs: Any) -> Any:
            item = get_item(tensor, key, *args, **kwargs)
            if _is_zero(key) and id(tensor) in self._reports:
                self.watch(item, _deeper(self._reports[id(tensor)][1]))
            return item

        tf.Tensor.__getitem__ = watched_get_item

    def watch(self, tensor: Any, report: Report) -> None:
        key, reports = id(tensor), self._reports
        reports[key] = (weakref.ref(tensor, lambda _: reports.pop(key, None)), report)

    def follow(self, tensor: Any, value: Any) -> Any:
        """Go on watching a tensor in the array that a Session made of it."""
        entry = self._reports.get(id(tensor))
        return value if entry is None else _watched(value, entry[1])
