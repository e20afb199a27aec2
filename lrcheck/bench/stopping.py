"""A time limit for code that we do not control. A tracer would do, but would slow what is being timed."""

import ctypes
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from lrcheck.bench.runners import OutOfTime

AGAIN_SECONDS = 0.1  # a bare `except` may swallow the first request


class _Stop(BaseException):
    """Not an Exception, so that the solver's own handlers let it through."""


@contextmanager
def stopped_after(seconds: float, name: str) -> Iterator[None]:
    """The stop comes between two lines of Python, so one long call of compiled code ends first."""
    if seconds == math.inf:
        yield
        return
    thread, lock, ended = ctypes.c_ulong(threading.get_ident()), threading.Lock(), threading.Event()

    def stop() -> None:
        wait = min(seconds, threading.TIMEOUT_MAX)
        while not ended.wait(wait):
            with lock:
                if not ended.is_set():
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Stop))
            wait = AGAIN_SECONDS

    try:
        try:
            threading.Thread(target=stop, daemon=True).start()
            yield
        finally:
            try:
                with lock:
                    ended.set()
            finally:
                ended.set()  # the stop may have come just as the solver ended
    except _Stop:
        raise OutOfTime(f"{name} was stopped after {seconds:g} s, with no answer.") from None
