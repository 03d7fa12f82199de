"""The Python API: compares two functions in this process."""
