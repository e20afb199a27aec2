"""`watch` for a block of code, and `watch_file` for a script or a notebook."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from lrcheck.results import listing
from lrcheck.runs.record import reach_of
from lrcheck.runs.report import EarlyEnd, Runs
from lrcheck.runs.watcher import Watcher
from lrcheck.solvers.run import progress
from lrcheck.usercode.gates import gated
from lrcheck.usercode.script import Script, needs_numpy_1
from lrcheck.usercode.source import describe_error, is_lrchecks, place_of_error

_POLL_SECONDS = 0.1


class watch:
    """Watch the training runs in a `with` block. It gives `Runs`, to be read after the block."""

    def __enter__(self) -> Runs:
        frame, watcher = sys._getframe(1), Watcher(scouts=True)
        self._undo = ExitStack()
        reach = [code for code in reach_of(frame) if code is not frame.f_code and not is_lrchecks(code.co_filename)]
        self._undo.enter_context(gated(reach, watcher))
        self._undo.callback(watcher.close)
        runs = Runs(watcher)
        watcher.open(frame)
        return runs

    def __exit__(self, *error: object) -> None:
        self._undo.close()


def watch_file(path: str | Path, timeout: float | None = None) -> Runs:
    """Run a script or a notebook, in a copy of its folder, and watch its training runs.

    An error in the file, Ctrl-C or the timeout ends it early, and is reported with what was seen until then.
    """
    deadline = None if timeout is None else time.monotonic() + timeout
    runs, error = _run(path, deadline, as_numpy_1=False)
    if error and needs_numpy_1(error):
        place = place_of_error(error)
        runs, error = _run(path, deadline, as_numpy_1=True)
        runs._notes.append(f"{place} takes an array for a number, which NumPy no longer allows. lrcheck allowed it.")
    if error:
        runs.failure = _failure(error, timeout, bool(runs))
    return runs


class _Timeout(BaseException):
    """It is no KeyboardInterrupt, which a training loop may catch in order to go on."""


def _run(path: str | Path, deadline: float | None, as_numpy_1: bool) -> tuple[Runs, BaseException | None]:
    watcher = Watcher()
    script, runs = Script(path, watcher, as_numpy_1), Runs(watcher)
    try:
        error = script.run(_supervised(watcher, deadline))
    finally:
        watcher.close()
    runs._notes += script.notes
    if script.absent and (error or not runs):
        runs._notes.append(f"It imports {listing(sorted(script.absent))}, which could not be found.")
    return runs, error


def _failure(error: BaseException, timeout: float | None, has_trained: bool) -> EarlyEnd:
    when = "" if has_trained else " before any training run was seen"
    if isinstance(error, _Timeout):
        kind, message = "timeout", f"The file was stopped at the timeout of {timeout:g} s{when}."
    elif isinstance(error, KeyboardInterrupt):
        kind, message = "interrupt", f"The file was interrupted{when}."
    else:
        raised = "then raised" if has_trained else "raised"
        kind, message = "error", f"The file {raised} {describe_error(error)}{when}."
    return EarlyEnd(kind, message, place_of_error(error))


@contextmanager
def _supervised(watcher: Watcher, deadline: float | None) -> Iterator[None]:
    """Report progress, and interrupt the file when its time is up: again and again, since it may catch that."""
    done, wanted = threading.Event(), list[type[BaseException]]()

    def interrupt(*arguments: Any) -> None:
        wanted.append(KeyboardInterrupt)
        if not done.is_set():
            raise wanted[0]

    def supervise() -> None:
        while not done.wait(_POLL_SECONDS):
            progress.info("Running your file: %s", watcher.progress)
            if deadline is not None and time.monotonic() > deadline and not wanted:
                wanted.append(_Timeout)
            if wanted and can_interrupt:
                _signal_the_main_thread()

    can_interrupt = threading.current_thread() is threading.main_thread()
    outer = signal.signal(signal.SIGINT, interrupt) if can_interrupt else None
    supervisor = threading.Thread(target=supervise, daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        done.set()
        supervisor.join()
        if can_interrupt:
            signal.signal(signal.SIGINT, outer)


def _signal_the_main_thread() -> None:
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:  # this also ends a wait in a system call
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
