"""Stands in for starting Python: each run is a fork of this process, with TensorFlow imported.

A client sends its output streams, then its arguments, directory and environment as a JSON line.
"""

import array
import atexit
import json
import os
import runpy
import signal
import socket
import sys
import threading
import traceback

import numpy.random  # noqa: F401 (NumPy 2 loads it on first use, and the probe seeds it)
import tensorflow as tf


def start_probe(boot):
    """What Python's start-up and the first imports would have set off."""
    probe = runpy.run_path(os.path.join(boot, "sitecustomize.py"), run_name="probe")
    probe["_start"]()
    actions = sys.meta_path[0]._actions
    for name in list(actions):
        actions.pop(name)()


def execute(arguments):
    if arguments[0] == "-c":
        exec(arguments[1], {"__name__": "__main__"})
    elif arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")


def end_with_client(connection):
    connection.recv(1)
    os._exit(1)


def run(connection):
    _, [(_, _, streams)], _, _ = connection.recvmsg(1, socket.CMSG_SPACE(8))  # 3.7 has no recv_fds
    for number, stream in enumerate(array.array("i", streams), start=1):
        os.dup2(stream, number)
    arguments, directory, environment = json.loads(connection.makefile().readline())
    threading.Thread(target=end_with_client, args=[connection], daemon=True).start()
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:1] = environment["PYTHONPATH"].split(os.pathsep)
    status = 0
    try:
        start_probe(sys.path[0])
        execute(arguments)
    except SystemExit as ending:
        status = int(ending.code or 0)
    except BaseException:
        traceback.print_exc()
        status = 1
    atexit._run_exitfuncs()
    sys.stdout.flush()
    connection.send(bytes([status]))
    os._exit(status)


def serve(address):
    for module in tf.keras, tf.compat.v1.keras:  # these load on first use
        module.backend.epsilon()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    server = socket.socket(socket.AF_UNIX)
    server.bind(address)
    server.listen()
    print("ready", flush=True)
    while True:
        with server.accept()[0] as connection:
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                run(connection)


if __name__ == "__main__":
    serve(sys.argv[1])
