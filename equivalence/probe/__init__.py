"""Runs inside the user's interpreter, so it needs only Python 3.7, NumPy and TensorFlow.

The package is copied beside each run under another name: imports within it must be relative.
"""
