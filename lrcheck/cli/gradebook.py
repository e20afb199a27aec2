"""Grades as a table on the screen, as a spreadsheet, and as one report for each file."""

import csv
import os
from collections import Counter
from pathlib import Path

from lrcheck.cli.grading import Grade
from lrcheck.results import InputError, counted, listing, paragraph, printable, table

COLUMNS = (
    "file",
    "status",
    "mathematics",
    "wrong",
    "fragile",
    "codes",
    "cell",
    "line",
    "source",
    "training",
    "summary",
)
_FORMULA_STARTS = ("=", "+", "-", "@")


def describe(grades: list[Grade], skipped: list[str]) -> str:
    blocks = [grades[0].text]
    if len(grades) > 1:
        rows = [[grade.file, grade.status, _mathematics(grade), grade.summary] for grade in grades]
        tally = ", ".join(f"{count} {status}" for status, count in Counter(grade.status for grade in grades).items())
        hint = " For fixes and counterexamples, check one file alone or pass --feedback FOLDER."
        all_ok = all(grade.status == "ok" for grade in grades)
        blocks = [
            table([["file", "status", "mathematics", "summary"], *rows], left=4),
            f"{tally}.{'' if all_ok else hint}",
        ]
    if skipped:
        blocks.append(paragraph(f"Passed over {counted(len(skipped), 'other item')}: {listing(skipped)}."))
    return printable("\n\n".join(blocks))


def _mathematics(grade: Grade) -> str:
    return {True: "right", False: "wrong", None: "not judged"}[grade.report.get("sound")]


def require_writable(gradebook: Path | None, feedback: Path | None, files: list[str]) -> None:
    """Call before the work, so that a long run does not end in a bad path."""
    if gradebook and gradebook.resolve() in {Path(file).resolve() for file in files}:
        raise InputError(f"{gradebook} is one of the files to check. Give --csv another name.")
    try:
        if feedback:
            feedback.mkdir(parents=True, exist_ok=True)
        if gradebook:
            gradebook.open("ab").close()
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from None


def write_gradebook(grades: list[Grade], path: Path) -> None:
    # The byte order mark is what makes Excel read UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        writer.writerows([_as_text(cell) for cell in _row(grade)] for grade in grades)


def _row(grade: Grade) -> list[object]:
    findings = [finding for finding in grade.report.get("findings", []) if not finding["allowed"]]
    severities = Counter(finding["severity"] for finding in findings)
    first = findings[0] if findings else {}
    return [
        grade.file,
        grade.status,
        _mathematics(grade),
        severities["wrong"],
        severities["fragile"],
        " ".join(finding["code"] for finding in findings),
        *(first.get(key) for key in ("cell", "line", "source")),
        " ".join(training["description"] for training in grade.report.get("training", [])),
        grade.summary,
    ]


def _as_text(cell: object) -> object:
    """A spreadsheet would run a student's `=...` as a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def write_feedback(grades: list[Grade], folder: Path) -> None:
    """The reports mirror the files' folders, so that two students' `model.py` stay apart."""
    paths = [Path(os.path.abspath(grade.file)) for grade in grades]
    top = os.path.commonpath([path.parent for path in paths])
    for grade, path in zip(grades, paths):
        report = folder / f"{path.relative_to(top)}.txt"
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_text(f"{printable(grade.text)}\n", "utf-8")
