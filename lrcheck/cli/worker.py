"""The process that checks one file."""

import os
import pickle
import sys
from pathlib import Path
from typing import Any

from lrcheck.checks import binding, built_in, layouts, loading
from lrcheck.checks.checking import Checker
from lrcheck.checks.subject import DERIVATIVES, Layout
from lrcheck.cli.grading import Job, Row, failed_row
from lrcheck.results import InputError, listing, paragraph


def check_one(job: Job) -> Row:
    try:
        found = (
            loading.Found(built_in.parts(job.file), [])
            if job.built_in
            else loading.find(job.file, job.names, job.values)
        )
        if "args" not in job.options:
            _require_clear_names(found.parts)
        layout = Checker(**found.parts, **job.options).other_layout()
        report = Checker(**found.parts, **layout | job.options).run()
    except InputError as error:
        return failed_row(job, "unusable", str(error))
    names = {part: binding.name_of(function, part) for part, function in found.parts.items()}
    checked = listing(part if name == part else f"{name} as {part}" for part, name in names.items())
    checked += f", with {layouts.as_keywords(layout)}" * bool(layout)
    used = {
        name
        for function in found.parts.values()
        for name in getattr(function, "keywords", getattr(function, "__dict__", ()))
    }
    asides = f" Not checked: {'; '.join(found.passed_over)}." * bool(found.passed_over)
    asides += f" Not used: --set {listing(sorted(job.values.keys() - used))}." * bool(job.values.keys() - used)
    causes = " ".join(f"[{finding.code}] {finding.cause}" for finding in report.findings if not finding.allowed)
    return {
        "file": job.file,
        "status": "ok" if report.ok else "failed" if causes else "inconclusive",
        "summary": (causes or f"{listing(names)}: {report.convention}.") + asides,
        "checked": names,
        "not_checked": found.passed_over,
        **report.to_dict(),
        "text": f"{paragraph(f'Checked {job.file}: {checked}.{asides}')}\n{report}",
    }


def _require_clear_names(parts: dict[str, Any]) -> None:
    """The author of a file has promised no order of arguments, and a wrong guess would be a wrong verdict."""
    for part in parts.keys() & {*DERIVATIVES, "loss_and_grad"}:
        roles, names = Layout().roles(part), binding.required_names(parts[part])
        if len(names) == len(roles) and "b" not in names and binding.match_names(parts[part], roles) is None:
            name = binding.name_of(parts[part], part)
            raise InputError(
                f"Cannot tell which of {name}'s arguments {listing(names)} is which. Give their "
                f"order, as in --args {','.join(roles)}."
            )


if __name__ == "__main__":
    sys.dont_write_bytecode = True  # no __pycache__ among the submissions
    path = Path(sys.argv[1])
    path.with_suffix(".part").write_bytes(pickle.dumps(check_one(pickle.loads(path.read_bytes()))))
    path.with_suffix(".part").rename(path.with_suffix(".answer"))
    os._exit(0)  # without waiting for threads that the file may have left running
