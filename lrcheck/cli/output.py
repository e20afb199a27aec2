"""Results go to standard output, progress to standard error."""

import json
import logging
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lrcheck.results import Result, printable

QUIET_SECONDS = 2.0
REDRAW_SECONDS = 0.2
LOG_BACKOFF = 3  # so that an hour's run leaves seven lines
CLEAR_LINE = "\r\x1b[K"


class _Progress(logging.Handler):
    """Silent at first. Then one line that rewrites itself on a terminal, or ever rarer lines in a log."""

    def __init__(self) -> None:
        super().__init__()
        self.began, self.due, self.on_screen = time.monotonic(), QUIET_SECONDS, False

    def emit(self, record: logging.LogRecord) -> None:
        elapsed = time.monotonic() - self.began
        if elapsed < self.due:
            return
        line = f"Still working after {elapsed:.0f} s: {printable(record.getMessage())}"
        if sys.stderr.isatty():
            self.due, self.on_screen = elapsed + REDRAW_SECONDS, True
            fitting = line[: shutil.get_terminal_size().columns - 1]  # a line that wraps cannot be rewritten
            print(CLEAR_LINE + fitting, end="", file=sys.stderr, flush=True)
        else:
            self.due = elapsed * LOG_BACKOFF
            print(line, file=sys.stderr, flush=True)


@contextmanager
def showing_progress() -> Iterator[None]:
    logger, handler = logging.getLogger("lrcheck.progress"), _Progress()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False  # a file that is run may set up logging of its own
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
        if handler.on_screen:
            print(CLEAR_LINE, end="", file=sys.stderr)


def render(result: Result, dataset: Result, as_json: bool, **extra: Any) -> str:
    if not as_json:
        return f"{result}\n\n{dataset}"
    used = {name: value for name, value in dataset.to_dict().items() if name != "format_version"}
    return json.dumps({**result.to_dict(), **extra, "used": used}, indent=2)
