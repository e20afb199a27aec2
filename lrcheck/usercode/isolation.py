"""Keep a user's code from leaving traces: on the console, in the generators' state, or in their folder.

This guards against accidents. It is no defence against code that means harm.
"""

import contextlib
import multiprocessing
import os
import random
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent import futures
from functools import cache
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, TextIO

import numpy as np

_ONE_AT_A_TIME = threading.RLock()  # the streams, the filters and the working directory belong to the process
_local = threading.local()

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_TRUNC
_CHANGES_PATHS = {
    "os.mkdir": 1, "os.remove": 1, "os.rmdir": 1, "os.rename": 2, "os.link": 2, "os.symlink": 2, "os.truncate": 1,
    "os.chmod": 1, "shutil.rmtree": 1, "sqlite3.connect": 1,
}  # fmt: skip
_REACHES_OUT = {
    "os.system", "os.exec", "os.spawn", "os.startfile", "subprocess.Popen", "socket.getaddrinfo", "webbrowser.open",
}  # fmt: skip


class Protected(PermissionError):
    """The code tried to change a protected folder."""


class _Muted:
    """A stream that drops what one thread writes, and passes on the rest."""

    def __init__(self, stream: TextIO, sink: TextIO) -> None:
        self._stream, self._sink, self._thread = stream, sink, threading.get_ident()

    def __getattr__(self, name: str) -> Any:
        muted = threading.get_ident() == self._thread and not self._sink.closed
        return getattr(self._sink if muted else self._stream, name)


def reseed() -> None:
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Seed the global generators and silence the user's code, then put everything back."""
    with _ONE_AT_A_TIME, open(os.devnull, "w", encoding="utf-8", errors="replace") as sink:
        states = random.getstate(), np.random.get_state()  # noqa: NPY002
        reseed()
        try:
            with (
                np.errstate(all="ignore"),
                warnings.catch_warnings(action="ignore"),
                contextlib.redirect_stdout(_Muted(sys.stdout, sink)),
                contextlib.redirect_stderr(_Muted(sys.stderr, sink)),
            ):
                yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])  # noqa: NPY002


@contextlib.contextmanager
def in_scratch_folder(protected: Sequence[Path] = ()) -> Iterator[Path]:
    """Work in an empty folder. This thread may change no file outside it, start no program and fetch nothing.

    If some folders are `protected`, it may do anything but change those.
    """
    _install_guard()
    with _ONE_AT_A_TIME, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        scratch, outer = Path(name).resolve(), getattr(_local, "scratch", None)
        with (
            contextlib.chdir(scratch),
            replaced(tempfile, tempdir=str(scratch)),
            replaced(sys, dont_write_bytecode=True, argv=[""], path=list(sys.path)),
            replaced(time, sleep=_sleep),
            # A spawned process could not import the file, and its pool would wait for ever.
            replaced(multiprocessing, Pool=ThreadPool),
            replaced(futures, ProcessPoolExecutor=futures.ThreadPoolExecutor),
        ):
            _local.scratch, _local.protected = scratch, protected
            try:
                yield scratch
            finally:
                _local.scratch = outer


@contextlib.contextmanager
def unguarded() -> Iterator[None]:
    """For importing a library, which may keep caches and ask other programs about the machine."""
    scratch, _local.scratch = getattr(_local, "scratch", None), None
    try:
        yield
    finally:
        _local.scratch = scratch


@contextlib.contextmanager
def replaced(holder: Any, /, **values: Any) -> Iterator[None]:
    """Set attributes for a while."""
    before = {name: vars(holder)[name] for name in values if name in vars(holder)}
    vars(holder).update(values)
    try:
        yield
    finally:
        for name in values:
            vars(holder).pop(name, None)
        vars(holder).update(before)


def _sleep(seconds: float, real_sleep: Any = time.sleep) -> None:
    real_sleep(0 if getattr(_local, "scratch", None) else seconds)


@cache
def _install_guard() -> None:
    sys.addaudithook(_guard)


def _guard(event: str, arguments: tuple[Any, ...]) -> None:
    if (scratch := getattr(_local, "scratch", None)) is None:
        return
    reaches_out = event in _REACHES_OUT or (event == "socket.connect" and isinstance(arguments[1], tuple))
    if reaches_out and not _local.protected:
        raise PermissionError("a check starts no program and opens no connection")
    writes = event == "open" and arguments[2] & _WRITING
    for path in arguments[: 1 if writes else _CHANGES_PATHS.get(event, 0)]:
        name = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else os.devnull
        if name == os.devnull or (target := Path(name).resolve()).is_relative_to(scratch):
            continue
        if not _local.protected:
            raise PermissionError(f"a check changes no file, such as {name}")
        if any(map(target.is_relative_to, _local.protected)):
            raise Protected(f"lrcheck changes nothing in your folder, such as {name}")
