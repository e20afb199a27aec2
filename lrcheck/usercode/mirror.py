"""Copy what a user's file reads into a scratch folder, where it can do no harm."""

import ast
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from lrcheck.usercode.importing import Importer


def file_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The strings in some code that could name a file."""
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return {text for text in texts if "." in text and len(text) < 300 and text.isprintable()}


def named_files(nodes: Iterable[ast.AST], folder: Path, importer: Importer, room: int) -> list[Path]:
    """The data that some code names when it runs in this folder, up to so many bytes."""
    texts = file_names(nodes)
    names = {PureWindowsPath(text).name for text in texts}
    files = {file for file in importer.nearby_files if file.name in names} if names else set()
    files |= {Path(os.path.normpath(folder / text)) for text in texts}
    return within(room, (file for file in sorted(files) if file.is_relative_to(importer.folders[-1])))


def named_above(nodes: Iterable[ast.AST], folders: list[Path]) -> list[Path]:
    """For a path that is put together from a parent folder, as in `ROOT / "data" / "train.csv"`."""
    names = sorted(name for name in file_names(nodes) if re.fullmatch(r"\w[\w /-]*(\.\w+)+", name))
    return [file for folder in folders for name in names for start in ("", "*/") for file in folder.glob(start + name)]


def within(room: int, files: Iterable[Path]) -> list[Path]:
    """As many as fit into so many bytes, the earlier ones first."""
    chosen = []
    for file in files:
        if os.path.isfile(file) and file.stat().st_size <= room:
            chosen.append(file)
            room -= file.stat().st_size
    return chosen


def mirror(files: Iterable[Path], top: Path, scratch: Path, folder: Path) -> Path:
    """Copy files so that `scratch` stands for `top`. Returns what then stands for `folder`."""
    for file in files:
        if not (target := scratch / file.relative_to(top)).exists():
            with suppress(OSError):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)
    (copy := scratch / folder.relative_to(top)).mkdir(parents=True, exist_ok=True)
    return copy
