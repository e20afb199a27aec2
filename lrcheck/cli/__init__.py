"""The shell: parse, call the Python API, print."""

import os
import sys


def main() -> None:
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
