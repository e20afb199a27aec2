"""The shell: parse, call the Python API, print."""

import atexit
import gc
import os
import sys

RARE_COLLECTIONS = 200_000  # objects between two searches for cycles


def main() -> None:
    # Loading the libraries makes many objects and no garbage. Searching them, then and at exit, is wasted time.
    gc.set_threshold(RARE_COLLECTIONS)
    atexit.register(gc.freeze)
    from lrcheck.results import InputError, printable

    # A console that lacks a character gets its escape, not a traceback.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        from lrcheck.cli.commands import app

        try:
            app(prog_name="lrcheck")
        finally:
            sys.stdout.flush()
    except (InputError, MemoryError) as error:
        message = "Not enough memory. Use fewer rows or columns." if isinstance(error, MemoryError) else str(error)
        print(f"lrcheck: {printable(message)}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        sys.exit(141)
