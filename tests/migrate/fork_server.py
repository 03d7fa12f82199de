"""Runs programs on request, each in a fork, so that TensorFlow is imported only once.

A request is a JSON line [path, mode]. The reply is a JSON line with the program's result.
"""

import contextlib
import io
import json
import os
import runpy
import sys
import traceback

import numpy as np
import tensorflow.compat.v1 as tf


def described(value, fetch):
    """The structure as JSON, with the type of each container kept."""
    if isinstance(value, dict):
        return {"dict": {key: described(item, fetch) for key, item in value.items()}}
    if type(value) in (list, tuple):
        return {type(value).__name__: [described(item, fetch) for item in value]}
    return None if value is None else np.asarray(fetch(tf.convert_to_tensor(value))).tolist()


def in_graph(path):
    with tf.Graph().as_default(), tf.Session() as session:
        result = runpy.run_path(path)["run"]()
        session.run(tf.global_variables_initializer())
        return described(result, session.run)


def eagerly(path):
    return described(runpy.run_path(path)["run"](), lambda tensor: tensor)


def as_script(path):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(path, run_name="__main__")
    return printed.getvalue()


def serve():
    tf.logging.set_verbosity(tf.logging.ERROR)
    for line in sys.stdin:
        path, mode = json.loads(line)
        if os.fork():
            if os.wait()[1]:
                print(json.dumps({"error": "the process died"}), flush=True)
            continue
        sys.path.insert(0, os.path.dirname(path))
        try:
            reply = {
                "value": {"graph": in_graph, "eager": eagerly, "script": as_script}[mode](path)
            }
        except BaseException:
            reply = {"error": traceback.format_exc()}
        print(json.dumps(reply), flush=True)
        os._exit(0)


if __name__ == "__main__":
    serve()
