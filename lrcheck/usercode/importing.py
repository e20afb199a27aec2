"""Imports as a submission needs them: its own files from wherever they lie, and stand-ins for what is absent."""

import builtins
import importlib.util
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from lrcheck.usercode import old_numpy
from lrcheck.usercode.isolation import unguarded
from lrcheck.usercode.source import is_users
from lrcheck.usercode.watching import unwatched

# These only show things, and are slow to import, so they get a stand-in even where they are installed.
DISPLAY = {"matplotlib", "mpl_toolkits", "pylab", "seaborn", "plotly", "IPython", "tkinter", "tqdm", "streamlit"}
_LEVELS_WITHOUT_REPOSITORY = 3
_MOST_FILES = 20_000
_OWN_PATH = frozenset(sys.path)  # any other entry is one that the author's code added


def _first_argument(first: Any = None, *arguments: Any, **options: Any) -> Any:
    return _ProgressBar(first if first is not None else options.get("iterable", ()))


class Absent:
    """Stands in for a package and all that it holds. It takes any call, but is never a number."""

    def __init__(self, package: str) -> None:
        self._package = package

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return []
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "numpy" and self._package in ("autograd", "jax"):  # theirs compute what NumPy does
            return np
        if name in ("trange", "tnrange", "prange"):
            return lambda *bounds, **options: _ProgressBar(range(*bounds))
        return _first_argument if name in ("tqdm", "tqdm_notebook") else self

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        decorates = len(arguments) == 1 and callable(arguments[0]) and self._package == "numba"
        return arguments[0] if decorates else self

    def __getitem__(self, key: Any) -> "Absent":
        return self

    def __setitem__(self, key: Any, value: Any) -> None:
        pass

    def __iter__(self) -> Iterator[Any]:
        return iter((self, self))  # as `figure, axes = plt.subplots()` needs

    def __enter__(self) -> "Absent":
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def __mro_entries__(self, bases: Any) -> tuple[()]:
        return ()


class _ProgressBar(Absent):
    def __init__(self, items: Iterable[Any]) -> None:
        super().__init__("tqdm")
        self._items = items

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)


class Importer:
    """`run` executes one of the author's files in a module. None of them enters `sys.modules` under its own name."""

    def __init__(
        self,
        main: Path,
        run: Callable[[Path], ModuleType],
        stand_ins: Collection[str] = DISPLAY,
        math: ModuleType = old_numpy.MATH,
    ) -> None:
        self.main, self._run, self._stand_ins, self._math = main, run, stand_ins, math
        self.absent: set[str] = set()
        folders = list(main.parents)
        self.repository = next((folder for folder in folders if (folder / ".git").exists()), None)
        count = folders.index(self.repository) + 1 if self.repository else _LEVELS_WITHOUT_REPOSITORY
        self.folders = folders[:count]

    @cached_property
    def nearby_files(self) -> list[Path]:
        """The files of the repository, or without one, of the file's own folder."""

        def walk() -> Iterator[Path]:
            for folder, subfolders, names in os.walk(self.repository or self.main.parent):
                subfolders[:] = sorted(name for name in subfolders if name[0] != "." and name != "site-packages")
                yield from (Path(folder, name) for name in sorted(names))

        return list(islice(walk(), _MOST_FILES))

    def builtins(self) -> dict[str, Any]:
        """For the author's modules: they import through this, and have what a notebook has."""
        shell = {"display": Absent("IPython"), "get_ipython": Absent("IPython"), "exit": sys.exit, "input": _no_input}
        return {**vars(builtins), **old_numpy.HELPERS, **shell, "__import__": self}

    def locate(self, name: str, level: int, importer: Path) -> Path | None:
        """The author's file or folder that an import starts from, if it names one."""
        if level:
            return importer.parents[level - 1] if level <= len(importer.parents) else None
        top = name.partition(".")[0]
        if _is_installed(top):
            return None
        added = [Path(entry).resolve() for entry in sys.path if entry not in _OWN_PATH]
        for folder in [importer.parent, *self.folders, *added]:
            if (found := _module_path(folder, name)) and found != importer:
                return folder
        tail = Path(*name.split(".")).with_suffix(".py").parts
        for file in self.nearby_files if self.repository else ():
            if file.parts[-len(tail) :] == tail and file != importer:
                return file.parents[len(tail) - 1]
        return None

    def __call__(
        self, name: str, home: Any = None, _: Any = None, fromlist: Sequence[str] | None = (), level: int = 0
    ) -> Any:
        top = name.partition(".")[0]
        if name == "math":
            return self._math
        importer = Path((home or {}).get("__file__", self.main))
        if folder := self.locate(name, level, importer):
            return self._own_module(folder, name, fromlist or ())
        if fromlist and "*" in fromlist and name in ("numpy", "pylab", "numpy.matlib"):
            home.update(old_numpy.STARRED)
            if name != "pylab" or name in self._stand_ins:
                return np
        if top in self._stand_ins or level:
            return Absent(top)
        try:
            with unwatched(), unguarded():
                return builtins.__import__(name, None, None, fromlist or (), 0)
        except ImportError:
            self.absent.add(name)
            if top in sys.modules and not fromlist:
                raise
            return np if fromlist and name.endswith(".numpy") else Absent(top)

    def _own_module(self, folder: Path, name: str, fromlist: Sequence[str]) -> Any:
        chain = [] if name else [self._load(folder)]
        for part in filter(None, name.split(".")):
            if (path := _module_path(folder, part)) is None:
                self.absent.add(name)
                return Absent(name)
            folder = path
            chain.append(self._load(path))
            if len(chain) > 1:
                vars(chain[-2]).setdefault(part, chain[-1])
        for member in fromlist if folder.is_dir() else ():
            if not hasattr(chain[-1], member) and (path := _module_path(folder, member)):
                setattr(chain[-1], member, self._load(path))
        return chain[-1] if fromlist else chain[0]

    def _load(self, path: Path) -> ModuleType:
        return self._run(path / "__init__.py" if path.is_dir() else path)


def _no_input(prompt: object = "") -> str:
    raise EOFError("nobody is there to answer input()")


def _module_path(folder: Path, name: str) -> Path | None:
    path = folder.joinpath(*name.split("."))
    if (file := path.with_name(f"{path.name}.py")).is_file():
        return file
    return path if path.is_dir() else None


def _is_installed(name: str) -> bool:
    if name in sys.stdlib_module_names or name in DISPLAY or name == "lrcheck":
        return True
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return False
    return spec is not None and spec.origin is not None and not is_users(spec.origin)
