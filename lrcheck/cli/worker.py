"""The process that checks one file."""

import os
import pickle
import sys
from pathlib import Path

import lrcheck
from lrcheck.checks import binding, built_in
from lrcheck.checks.subject import DERIVATIVES, Layout
from lrcheck.cli.grading import Job, Row, failed_row
from lrcheck.results import InputError, listing


def check_one(job: Job) -> Row:
    try:
        parts = built_in.parts(job.file) if job.built_in else lrcheck.load(job.file, job.names, job.values)
        for part in parts.keys() & {*DERIVATIVES, "loss_and_grad"} if "args" not in job.options else ():
            binding.require_known_names(parts[part], part, Layout().roles(part))
        report = lrcheck.check(**parts, **job.options)
    except InputError as error:
        return failed_row(job, "unusable", str(error))
    checked = listing(
        part
        if job.built_in
        else f"{getattr(getattr(f, 'func', f), '__name__', part)} as {part}".removeprefix(f"{part} as ")
        for part, f in parts.items()
    )
    status = "ok" if report.ok else "failed" if report.findings else "inconclusive"
    summary = (
        f"{listing(parts)}: {report.convention}"
        if report.ok
        else " ".join(f"[{f.code}] {f.cause}" for f in report.findings if not f.allowed)
    )
    return {
        "file": job.file,
        "status": status,
        "summary": summary,
        "checked": checked,
        **report.to_dict(),
        "text": str(report),
    }


if __name__ == "__main__":
    sys.dont_write_bytecode = True  # no __pycache__ among the submissions
    path = Path(sys.argv[1])
    path.with_suffix(".part").write_bytes(pickle.dumps(check_one(pickle.loads(path.read_bytes()))))
    path.with_suffix(".part").rename(path.with_suffix(".answer"))
    os._exit(0)  # without waiting for threads that the file may have left running
