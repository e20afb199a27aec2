"""Run the command as a user does."""

import json
import subprocess
import sys

COMMAND = [sys.executable, "-m", "lrcheck"]


def run(line, **options):
    return subprocess.run([*COMMAND, *line.split()], capture_output=True, text=True, timeout=100, **options)


def parsed(result):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(result.stdout, parse_constant=refuse)
