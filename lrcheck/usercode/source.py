"""A script or a notebook as statements, and the place of a line in it."""

import ast
import json
import linecache
import re
import sys
import sysconfig
import traceback
from dataclasses import dataclass
from functools import cache
from importlib.util import decode_source
from pathlib import Path
from types import FrameType

from lrcheck.results import InputError

SUFFIXES = (".py", ".ipynb")
MAX_BYTES = 100_000_000

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = ("<frozen", *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")))
_OUR_MODEL = ("model/objective.py", "model/design.py", "model/family.py", "model/penalty.py")
_OUR_DOORS = ("checks/built_in.py", "estimator.py")
_OUR_SOLVERS = [str(_PACKAGE / name) for name in (*_OUR_DOORS, "solvers/descent.py", *_OUR_MODEL)]
_CELL_NAME = re.compile(r"(.*) \[cell (\d+)\]", re.DOTALL)
_MAGIC = re.compile(r"\s*([\w, ]+=\s*)?[%!?]|.*\?\s*$|(pip3?|conda|cd|ls) ")
_PYTHON_CELL_MAGICS = ("time", "timeit", "capture", "prun", "writefile", "file", "add_to")
_PYTHON_2 = re.compile(r"""^[ \t]*(print[ \t]+[^\s(=]|print["']|except [\w.]+, *\w+:|exec +["'])""", re.MULTILINE)


@dataclass(frozen=True)
class Place:
    file: str
    cell: int | None  # every cell of a notebook counts, from 1
    line: int
    source: str

    @classmethod
    def of(cls, filename: str, line: int) -> "Place":
        text = linecache.getline(filename, line).strip()
        if match := _CELL_NAME.fullmatch(filename):
            return cls(match[1], int(match[2]), line, text)
        return cls(filename, None, line, text)

    def __str__(self) -> str:
        cell = "" if self.cell is None else f", cell {self.cell}"
        return f"{self.file}{cell}, line {self.line}"


@dataclass(frozen=True, eq=False)
class Statement:
    node: ast.stmt
    filename: str  # for a notebook, with the cell

    @property
    def place(self) -> Place:
        return Place.of(self.filename, self.node.lineno)


@dataclass(frozen=True)
class Source:
    statements: list[Statement]
    unread_cells: list[str]  # why each was left out


@cache
def is_users(filename: str) -> bool:
    """Whether code from this file is on trial. Our own descent is, as a user's would be."""
    if filename in _OUR_SOLVERS:
        return True
    in_library = filename.startswith(_LIBRARIES) or not {"site-packages", "dist-packages"}.isdisjoint(
        Path(filename).parts
    )
    return not in_library and not is_lrchecks(filename)


@cache
def is_lrchecks(filename: str) -> bool:
    return filename.startswith(f"{_PACKAGE}{Path('/')}")


def is_users_frame(frame: FrameType) -> bool:
    """The methods that named tuples and dataclasses generate are nobody's."""
    code = frame.f_code
    if code.co_filename != "<string>":
        return is_users(code.co_filename)
    is_tuple = str(frame.f_globals.get("__name__")).startswith("namedtuple_")
    return not is_tuple and not code.co_qualname.startswith("__create_fn__")


def is_users_class(kind: type) -> bool:
    module = str(kind.__module__)
    if module.partition(".")[0] in sys.stdlib_module_names:
        return False
    return is_users(str(getattr(sys.modules.get(module), "__file__", "")))


def place_of_error(error: BaseException) -> Place | None:
    """The innermost line of the user's own code that the error passed through."""
    frames = traceback.walk_tb(error.__traceback__)
    own = [(frame.f_code.co_filename, line) for frame, line in frames if is_users_frame(frame)]
    return Place.of(*own[-1]) if own else None


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__} ({' '.join(str(error).split())[:200]})"


def read(path: Path, shown: str) -> Source:
    """`shown` is the name under which the file's lines appear in tracebacks and findings."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"It is larger than the limit of {MAX_BYTES // 10**6} MB.")
        content = path.read_bytes()
        if path.suffix.lower() == ".ipynb":
            return _notebook(json.loads(content), shown)
        text = decode_source(content)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read it: {error.strerror}.") from None
    except (SyntaxError, UnicodeError):
        raise InputError("Python cannot decode it. Save it as UTF-8.") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError("It is not a notebook that Jupyter 4 or later wrote.") from None
    try:
        return Source(_parse(text, shown), [])
    except SyntaxError as error:
        _refuse_python_2(text, shown)
        raise InputError(f"It is not valid Python: {_describe_syntax_error(error, shown)}.") from None


def _notebook(notebook: dict, shown: str) -> Source:  # type: ignore[type-arg]
    language = notebook.get("metadata", {}).get("language_info", {})
    if language.get("name", "python").lower() not in ("python", ""):
        raise InputError(f"It is a notebook in {language['name']}, not in Python.")
    statements, unread = [], []
    for number, cell in enumerate(notebook["cells"], 1):
        if cell["cell_type"] != "code":
            continue
        text, filename = "".join(cell["source"]), f"{shown} [cell {number}]"
        magic, *arguments = text.split()[:2] or [""]
        if magic.startswith("%%") and magic[2:] not in _PYTHON_CELL_MAGICS:
            continue
        try:
            found = _parse(text, filename)
        except SyntaxError as error:
            if not str(language.get("version", "")).startswith("3"):
                _refuse_python_2(text, filename)
            unread.append(f"cell {number} is not valid Python: {_describe_syntax_error(error, filename)}")
            continue
        statements += found
        if magic == "%%add_to" and arguments and arguments[0].isidentifier():
            statements += _attachments(found, arguments[0])
    return Source(statements, unread)


def _parse(text: str, filename: str) -> list[Statement]:
    """Magics and shell lines become `pass`. Only a line that Python rejects is taken for one."""
    lines = text.replace("\r\n", "\n").split("\n")
    linecache.cache[filename] = (len(text), None, [f"{line}\n" for line in lines], filename)
    while True:
        try:
            return [Statement(node, filename) for node in ast.parse("\n".join(lines), "<source>").body]
        except ValueError as error:  # a null byte
            raise SyntaxError(str(error)) from None
        except SyntaxError as error:
            index = (error.lineno or 0) - 1
            if not 0 <= index < len(lines) or not _MAGIC.match(line := lines[index]):
                raise
            lines[index] = line[: len(line) - len(line.lstrip())] + "pass"


def _attachments(statements: list[Statement], owner: str) -> list[Statement]:
    """What `%%add_to` does: each function of the cell becomes a method."""
    attachments = []
    for statement in statements:
        if isinstance(node := statement.node, ast.FunctionDef):
            attach = ast.parse(f"{owner}.{node.name} = {node.name}; del {node.name}")
            ast.increment_lineno(attach, node.lineno - 1)
            attachments += [Statement(each, statement.filename) for each in attach.body]
    return attachments


def _describe_syntax_error(error: SyntaxError, filename: str) -> str:
    place = Place.of(filename, error.lineno or 1)
    return f"{error.msg}, at line {place.line}: `{place.source}`"


def _refuse_python_2(text: str, filename: str) -> None:
    if match := _PYTHON_2.search(text):
        raise python_2(Place.of(filename, text.count("\n", 0, match.start()) + 1))


def python_2(place: Place) -> InputError:
    return InputError(f"It is Python 2 ({place}: `{place.source}`). Convert it to Python 3 and check it again.")
