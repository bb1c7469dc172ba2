"""One long-lived process for each library. It is frozen between its turns, since idle thread
pools spin."""

import atexit
import os
import signal
import warnings
from multiprocessing import get_context

import cloudpickle
import numpy as np

_running = {}


class Failure(Exception):
    """What was asked of a library's process raised, crashed or took too long."""


def ask(library, function, *args, patience=None):
    """Call a function in the library's process, and wait at most `patience` seconds."""
    if library not in _running:
        _running[library] = _start()
        # The last to be registered runs first: before multiprocessing waits for its children.
        atexit.register(end, library)
    process, pipe = _running[library]
    os.killpg(process.pid, signal.SIGCONT)
    pipe.send_bytes(cloudpickle.dumps((function, args)))
    try:
        if not pipe.poll(patience):
            end(library)
            raise Failure(f"took over {patience:.0f} s")
        answer = pipe.recv()
    except (EOFError, ConnectionError):
        end(library)
        raise Failure("crashed") from None
    os.killpg(process.pid, signal.SIGSTOP)
    if isinstance(answer, Failure):
        raise answer
    return answer


def end(library):
    """The next request starts a fresh process."""
    if library in _running:
        process, _ = _running.pop(library)
        os.killpg(process.pid, signal.SIGKILL)
        process.join()


def _start():
    context = get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,))
    process.start()
    theirs.close()
    ours.recv()
    return process, ours


def _serve(pipe):
    os.setpgid(0, 0)  # so that signals reach the compilers and workers that a library starts
    pipe.send("ready")
    os.dup2(2, 1)  # standard output is for the tables
    warnings.simplefilter("ignore")
    # Once malloc has freed a large block, it keeps such blocks and spares their page faults. Every
    # long program gets there; starting there makes a row independent of those before it.
    np.empty(31 << 20, "uint8")
    while True:
        function, args = cloudpickle.loads(pipe.recv_bytes())
        try:
            pipe.send(function(*args))
        except ModuleNotFoundError:
            pipe.send(Failure("absent"))
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            pipe.send(Failure(f"{type(error).__name__}: {cause}"[:200]))
