"""Check many files: find them, check each in a worker, and keep one row for each."""

import logging
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from lrcheck.results import InputError, listing, paragraph
from lrcheck.usercode import workers
from lrcheck.usercode.source import SUFFIXES, describe_error

BUILT_IN = ("objective", "newton", "gd", "sgd", "powell", "cg", "bfgs", "lbfgs", "sklearn", "statsmodels")
_TOOL_FOLDERS = ("__pycache__", "__MACOSX", "node_modules", "site-packages")


@dataclass(frozen=True)
class Grade:
    file: str
    status: str  # "ok", "failed", "inconclusive", "unusable", "timeout" or "crashed"
    summary: str
    text: str
    report: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def without_report(cls, file: str, status: str, summary: str) -> "Grade":
        return cls(file, status, summary, paragraph(f"{file} was not checked ({status}). {summary}"))

    def to_dict(self) -> dict[str, Any]:
        unjudged: dict[str, Any] = {"ok": False, "sound": None, "findings": [], "training": []}
        return {"file": self.file, "status": self.status, "summary": self.summary, **unjudged, **self.report}


class Submissions(NamedTuple):
    files: list[str]
    skipped: list[str]  # whatever else the folders hold


@dataclass(frozen=True)
class Job:
    """Calling it checks the file. That happens in a worker, which alone loads the scientific libraries."""

    file: str
    built_in: bool
    names: dict[str, str]
    values: dict[str, Any]
    options: dict[str, Any]

    def __call__(self) -> Grade:
        try:
            return self._check()
        except InputError as error:
            return Grade.without_report(self.file, "unusable", str(error))
        except MemoryError:
            return Grade.without_report(self.file, "crashed", "It ran out of memory: raise --memory.")
        except Exception as error:
            return Grade.without_report(self.file, "crashed", f"lrcheck itself failed: {describe_error(error)}.")

    def _check(self) -> Grade:
        from lrcheck.checks import built_in, loading
        from lrcheck.checks.checking import Checker
        from lrcheck.checks.recognition.declared import Layout

        layout = Layout(**{each.name: self.options[each.name] for each in fields(Layout) if each.name in self.options})
        if self.built_in:
            code = built_in.parts(self.file)
        else:
            code = loading.load_in_layout(self.file, self.names, self.values, layout)
        checker = Checker(**code, **self.options)
        report, parts = checker.run(), [part for part in checker.trial.parts if not part.variant]
        if not (parts or report.findings or code["file"].survey.not_judged):
            return Grade.without_report(self.file, "unusable", code["file"].why_empty)
        names = listing(dict.fromkeys(part.name for part in parts), 12) or "nothing"
        causes = " ".join(f"[{finding.code}] {finding.cause}" for finding in report.findings if not finding.allowed)
        unjudged = [f"{name}: {reason}" for name, reason in report.not_judged.items()]
        summary = causes or " ".join([*map(str, report.training), *(f"Not judged: {each}." for each in unjudged)])
        return Grade(
            self.file,
            "ok" if report.ok else "failed" if causes else "inconclusive",
            summary or f"{names}: {report.convention}.",
            f"{paragraph(f'Checked {self.file}: {names}.')}\n{report}",
            {
                "checked": {part.kind: part.name for part in reversed(parts)},
                "not_checked": unjudged,
                **report.to_dict(),
            },
        )


def submissions(paths: list[Path]) -> Submissions:
    files: list[Path] = []
    skipped: list[str] = []
    for path in paths:
        found = _search(path, skipped) if path.is_dir() else [path] if path.is_file() else []
        if not found:
            raise InputError(f"There is no Python file or notebook at {path}.")
        files += found
    return Submissions([str(file) for file in dict.fromkeys(files)], skipped)


def _search(top: Path, skipped: list[str]) -> list[Path]:
    found = []

    def note_unreadable(error: OSError) -> None:
        skipped.append(str(error.filename))

    for folder, subfolders, names in os.walk(top, onerror=note_unreadable):
        passed_over = [name for name in subfolders if _holds_no_submission(Path(folder, name))]
        subfolders[:] = sorted(set(subfolders) - set(passed_over))
        skipped += [f"{Path(folder, name)}{os.sep}" for name in sorted(passed_over)]
        for path in (Path(folder, name) for name in sorted(names)):
            if path.suffix.lower() in SUFFIXES and not path.name.startswith("._"):
                found.append(path)
            else:
                skipped.append(str(path))
    return found


def _holds_no_submission(folder: Path) -> bool:
    is_environment = (folder / "pyvenv.cfg").exists()
    return folder.name.startswith(".") or folder.name in _TOOL_FOLDERS or is_environment or folder.is_symlink()


def grade(jobs: list[Job], limits: workers.Limits) -> list[Grade]:
    grades: dict[int, Grade] = {}

    def show_progress() -> None:
        logging.getLogger("lrcheck.progress").info("checked %d of %d files", len(grades), len(jobs))

    for index, answer in workers.run_all(jobs, limits, show_progress):
        if not isinstance(answer, workers.NoAnswer):
            grades[index] = answer
        elif answer.exit_code is None:
            summary = f"No answer in {limits.seconds:g} s: an endless loop, or raise --timeout."
            grades[index] = Grade.without_report(jobs[index].file, "timeout", summary)
        else:
            summary = f"Python itself ended, with exit code {answer.exit_code}."
            grades[index] = Grade.without_report(jobs[index].file, "crashed", summary)
    return [grades[index] for index in range(len(jobs))]
