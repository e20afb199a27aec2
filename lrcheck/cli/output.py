"""Results go to standard output, progress to standard error."""

import json
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lrcheck.results import Result


class _Progress(logging.Handler):
    """Silent for two seconds. Then one line that rewrites itself on a terminal, or one every five seconds in a log."""

    def __init__(self) -> None:
        super().__init__()
        self.due, self.shown = time.monotonic() + 2, False

    def emit(self, record: logging.LogRecord) -> None:
        if time.monotonic() >= self.due:
            self.shown = sys.stderr.isatty()
            self.due = time.monotonic() + (0.2 if self.shown else 5)
            print(
                f"\r\x1b[K{record.getMessage()}" if self.shown else f"{record.getMessage()}\n",
                end="",
                file=sys.stderr,
                flush=True,
            )


@contextmanager
def showing_progress() -> Iterator[None]:
    logger, handler = logging.getLogger("lrcheck.progress"), _Progress()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        print("\r\x1b[K" * handler.shown, end="", file=sys.stderr)


def render(result: Result, dataset: Result, as_json: bool, **extra: Any) -> str:
    if not as_json:
        return f"{result}\n\n{dataset}"
    used = {name: value for name, value in dataset.to_dict().items() if name != "format_version"}
    return json.dumps({**result.to_dict(), **extra, "used": used}, indent=2)
