"""Run a whole script or notebook as its author would, with gates on its loops, in a copy of its folder."""

from __future__ import annotations

import ast
import math
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, chdir, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

from lrcheck.results import InputError
from lrcheck.usercode import old_numpy, source
from lrcheck.usercode.bytecode import LAZY_ANNOTATIONS
from lrcheck.usercode.gates import Listener, compile_gated
from lrcheck.usercode.importing import DISPLAY, Importer
from lrcheck.usercode.isolation import Protected, in_scratch_folder, isolated, replaced, unguarded
from lrcheck.usercode.mirror import file_names, mirror, named_above, named_files, within
from lrcheck.usercode.source import Statement

NAMED_BYTES, OTHER_BYTES = 4 * 10**9, 10**8  # copied, of the files that the code names and of the rest
MOST_OTHER_FILES = 3000
# A stand-in for these would make plotting code fail, and that failure would be ours.
_MATPLOTLIB = {"matplotlib", "mpl_toolkits", "pylab"}


class Script:
    """`as_numpy_1` lets an array of one element stand for a number, which slows loops over single numbers."""

    def __init__(self, path: str | Path, listener: Listener, as_numpy_1: bool = False) -> None:
        self._path, self._shown, self._origin = Path(path).resolve(), str(path), Path.cwd()
        if not self._path.is_file():
            raise InputError(f"There is no file {path}.")
        try:
            self._source = source.read(self._path, self._shown)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        self.notes = [f"Left out: {reason}." for reason in self._source.unread_cells]
        self._listener, self._as_numpy_1 = listener, as_numpy_1
        self._modules: dict[Path, ModuleType] = {}
        self._originals = Importer(self._path, self._module)  # only to find the author's files
        self._folder = self._working_folder()
        self._top = min(self._originals.folders[-1], self._folder, key=lambda folder: len(folder.parts))
        self.absent: set[str] = set()  # the packages that got a stand-in because they are not installed

    def run(self, supervision: AbstractContextManager[None]) -> BaseException | None:
        """What the file raised, if anything. `supervision` is in force only while the file's own code runs."""
        protected = [self._originals.repository or self._path.parent, self._folder]
        with isolated(), in_scratch_folder(protected) as self._scratch, old_numpy.aliases_supplied():
            folder = self._copy_folder()
            main = self._scratch / self._path.relative_to(self._top)
            importer = Importer(main, self._module, DISPLAY - _MATPLOTLIB, old_numpy.MATH if self._as_numpy_1 else math)
            self.absent, self._builtins = importer.absent, importer.builtins()
            module = self._new_module(main, "__main__")
            with chdir(folder), replaced(sys, argv=[self._shown]), _as_main(module), _plots_unseen():
                try:
                    with supervision:
                        self._execute(self._source.statements, module)
                except BaseException as error:
                    return None if isinstance(error, SystemExit) and not error.code else error
        return None

    def _working_folder(self) -> Path:
        """The file's own, unless its data are found only from where the command was given."""
        names = [name for name in file_names(_nodes(self._source.statements)) if not os.path.isabs(name)]
        found = [any(os.path.isfile(folder / name) for name in names) for folder in (self._path.parent, self._origin)]
        is_above = self._path.is_relative_to(self._origin)
        return self._origin if is_above and found == [False, True] else self._path.parent

    def _copy_folder(self) -> Path:
        """Code and named data come first, since other files are copied only while there is room."""
        nearby = sorted(
            self._originals.nearby_files, key=lambda file: (not file.is_relative_to(self._path.parent), len(file.parts))
        )
        code = [file for file in nearby if file.suffix == ".py"]
        code += [file for folder in self._originals.folders[1:] for file in folder.glob("*.py")]
        for files in (code, nearby):
            mirror(within(OTHER_BYTES, files[:MOST_OTHER_FILES]), self._top, self._scratch, self._folder)
        # A repository shows how far imports may look, and an empty folder may be there for the results.
        marker = [self._originals.repository / ".git"] if self._originals.repository else []
        for folder in [*marker, *filter(os.path.isdir, self._folder.iterdir())]:
            with suppress(OSError):
                mirror([], self._top, self._scratch, folder)
        return self._copy_named(self._source.statements)

    def _copy_named(self, statements: list[Statement]) -> Path:
        files = named_files(_nodes(statements), self._folder, self._originals, NAMED_BYTES)
        if self._originals.repository is None:  # otherwise all of it has been searched
            files += within(NAMED_BYTES, named_above(_nodes(statements), self._originals.folders[1:]))
        return mirror(files, self._top, self._scratch, self._folder)

    def _module(self, path: Path) -> ModuleType:
        """One of the author's other files."""
        if path not in self._modules:
            module = self._new_module(path, f"lrcheck_script_{len(self._modules)}")
            sys.modules[module.__name__] = module
            if path.is_file():
                statements = source.read(path, self._shown_name(path)).statements
                self._copy_named(statements)
                self._execute(statements, module)
        return self._modules[path]

    def _shown_name(self, path: Path) -> str:
        original = self._top / path.relative_to(self._scratch) if path.is_relative_to(self._scratch) else path
        return str(original) if os.path.isabs(self._shown) else os.path.relpath(original, self._origin)

    def _new_module(self, path: Path, name: str) -> ModuleType:
        module = self._modules[path] = ModuleType(name)
        vars(module).update(__file__=str(path), __builtins__=self._builtins)
        return module

    def _execute(self, statements: list[Statement], module: ModuleType) -> None:
        for statement in statements:
            if docstring := not module.__doc__ and ast.get_docstring(ast.Module([statement.node], [])):
                module.__doc__ = docstring
            tree = ast.Module([statement.node], [])
            if self._as_numpy_1:
                old_numpy.AcceptOneElementArrays().visit(tree)
            try:
                exec(compile_gated(tree, statement.filename, self._listener, LAZY_ANNOTATIONS), vars(module))
            except Protected as error:
                self.notes.append(f"The statement at {statement.place} was not finished: {error}.")


def needs_numpy_1(error: BaseException) -> bool:
    return "only 0-dimensional arrays" in str(error) or "array element with a sequence" in str(error)


def _nodes(statements: list[Statement]) -> Iterator[ast.AST]:
    return (node for statement in statements for node in ast.walk(statement.node))


@contextmanager
def _as_main(module: ModuleType) -> Iterator[None]:
    """Pickle and dataclasses look a class's module up by its name."""
    outer, sys.modules["__main__"] = sys.modules["__main__"], module
    try:
        yield
    finally:
        sys.modules["__main__"] = outer


@contextmanager
def _plots_unseen() -> Iterator[None]:
    """Figures are drawn without a window, whatever backend the file asks for, so nothing waits."""
    with unguarded():
        import matplotlib
        from matplotlib.backend_bases import FigureCanvasBase

    def ignored(*arguments: Any, **options: Any) -> None:
        pass

    matplotlib.use("agg")
    with replaced(matplotlib, use=ignored), patch.object(FigureCanvasBase, "start_event_loop", ignored):
        yield
