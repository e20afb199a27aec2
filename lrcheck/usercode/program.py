"""A user's file, run as far as the model needs: its definitions, its loops and its own calls."""

import ast
import copy
import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from lrcheck.results import InputError
from lrcheck.usercode import old_numpy, outline, source
from lrcheck.usercode.bytecode import LAZY_ANNOTATIONS
from lrcheck.usercode.importing import Importer
from lrcheck.usercode.isolation import in_scratch_folder, isolated
from lrcheck.usercode.mirror import mirror, named_files
from lrcheck.usercode.source import Statement
from lrcheck.usercode.values import kept
from lrcheck.usercode.watching import Call, CallLog, unwatched

STATEMENT_LINES = 30_000  # enough to read a table by hand, and to start any training
STATEMENT_SECONDS = 1.0
FILE_SECONDS = 3.0  # past this, each further statement gets only a glance
GLANCE_SECONDS = 0.05
COPIED_BYTES = 30_000_000
# A notebook may use these on the strength of a cell that has since been deleted.
USUAL_MODULES = {"np": "numpy", "pd": "pandas", "math": "math", "random": "random", "plt": "matplotlib", "time": "time"}

_module_numbers = count()


class FailedStatement(NamedTuple):
    statement: Statement
    error: BaseException


@dataclass(eq=False)
class Definition:
    name: str
    value: Any
    statement: Statement
    scope: dict[str, Any]  # the functions and modules as they stood when it was last current


class LooseLoop(NamedTuple):
    """A loop outside any function that we can call, and the variables as they stood before it."""

    statement: Statement
    code: CodeType
    variables: dict[str, Any]
    local_names: frozenset[str] = frozenset()


class Program:
    def __init__(self, path: str | Path) -> None:
        self.path, self.shown, self._origin = Path(path).resolve(), str(path), Path.cwd()
        if not self.path.is_file():
            raise InputError(f"There is no file {path}.")
        self.source = source.read(self.path, self.shown)
        self.statements = outline.flattened(self.source.statements, main=True)
        self.importer = Importer(self.path, self._sibling)
        self.calls: defaultdict[CodeType, list[list[Call]]] = defaultdict(list)  # grouped by statement
        self.definitions: list[Definition] = []
        self.loops: list[LooseLoop] = []
        self.failures: list[FailedStatement] = []
        self.supplied: list[str] = []
        self._modules: dict[Path, ModuleType] = {}
        self._seconds_left = FILE_SECONDS
        self._builtins = self.importer.builtins()
        self.namespace = vars(self._new_module(self.path))
        self._refuse_python_2()
        with self.running():
            self._run_main()

    @cached_property
    def bound_names(self) -> set[str]:
        """Every name that the file's top level, or a `global` statement, gives a value."""
        names = set().union(*(outline.binds(statement.node) for statement in self.statements))
        return names.union(*(node.names for node in self._nodes if isinstance(node, ast.Global)))

    @cached_property
    def stored_attributes(self) -> set[str]:
        return {
            node.attr for node in self._nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        }

    @cached_property
    def numpy_names(self) -> set[str]:
        """What the file takes from NumPy, by `np.name` or by a star."""
        attributes = (node for node in self._nodes if isinstance(node, ast.Attribute))
        names = {node.attr for node in attributes if getattr(node.value, "id", "") in ("np", "numpy")}
        return names | (old_numpy.STARRED.keys() - self.bound_names if "*" in self.bound_names else set())

    @cached_property
    def written_calls(self) -> list[outline.WrittenCall]:
        return outline.written_calls(self.statements)

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return [node for statement in self.statements for node in ast.walk(statement.node)]

    @contextmanager
    def running(self) -> Iterator[None]:
        """The surroundings in which any of the file's code runs."""
        with isolated(), in_scratch_folder() as scratch, old_numpy.aliases_supplied():
            folder = mirror(self._named_files, self.importer.folders[-1], scratch, self.path.parent)
            with chdir(folder):
                yield

    @cached_property
    def _named_files(self) -> list[Path]:
        return named_files(self._nodes, self.path.parent, self.importer, COPIED_BYTES)

    def loops_inside(self, function: Statement, arguments: dict[str, Any]) -> list[LooseLoop]:
        """Run a function's body as if it were the top level, for one that loads its own data."""
        assert isinstance(function.node, ast.FunctionDef)
        body = [Statement(node, function.filename) for node in function.node.body]
        saved, known = dict(self.namespace), len(self.loops)
        self.namespace.update(arguments)
        try:
            for statement in body:
                self._run_keeping_loops(statement)
        finally:
            self.namespace.clear()
            self.namespace.update(saved)
        names = frozenset().union(
            *map(outline.binds, function.node.body), (each.arg for each in function.node.args.args)
        )
        return [loop._replace(local_names=names) for loop in self.loops[known:]]

    def _run_main(self) -> None:
        self._supply_usual_modules()
        current: dict[str, Definition] = {}
        scope: dict[str, Any] = {}
        for statement in outline.needed(self.statements, self._local_names()):
            names = outline.binds(statement.node)
            for name in names & current.keys():
                current.pop(name).scope = dict(scope)
            before = {name: self.namespace.get(name) for name in names}
            self._run_keeping_loops(statement)
            for name in sorted(names):
                value = self.namespace.get(name)
                if value is not before[name] and (callable(value) or isinstance(value, ModuleType)):
                    scope[name] = value
                    if not isinstance(statement.node, outline.IMPORTS):
                        current[name] = Definition(name, value, statement, scope)
                        self.definitions.append(current[name])

    def _run_keeping_loops(self, statement: Statement) -> None:
        for node in outline.loops_within(statement.node):
            with suppress(SyntaxError):
                loop = Statement(node, statement.filename)
                variables = dict(self.namespace)
                variables |= {name: kept(variables[name]) for name in outline.reads(node) & variables.keys()}
                self.loops.append(LooseLoop(loop, _compiled(loop), variables))
        self._execute(statement, self.namespace)

    def _execute(self, statement: Statement, namespace: dict[str, Any]) -> None:
        start = time.thread_time()
        log = CallLog(STATEMENT_LINES, STATEMENT_SECONDS if self._seconds_left > 0 else GLANCE_SECONDS)
        try:
            log.run(lambda: exec(_compiled(statement), namespace))
        except (Exception, SystemExit) as error:
            self.failures.append(FailedStatement(statement, error))
            if isinstance(statement.node, ast.ImportFrom):
                self._import_one_by_one(statement.node, statement.filename, namespace)
        if not isinstance(statement.node, outline.IMPORTS):
            self._seconds_left -= time.thread_time() - start
        for code, calls in log.calls.items():
            self.calls[code].append(calls)

    def _import_one_by_one(self, node: ast.ImportFrom, filename: str, namespace: dict[str, Any]) -> None:
        """One name that a library has dropped must not cost the others."""
        for alias in node.names if len(node.names) > 1 else ():
            single = ast.copy_location(ast.ImportFrom(node.module, [alias], node.level), node)
            self._execute(Statement(single, filename), namespace)

    def _sibling(self, path: Path) -> ModuleType:
        if path not in self._modules:
            namespace = vars(self._new_module(path))
            shown = str(path if Path(self.shown).is_absolute() else os.path.relpath(path, self._origin))
            with unwatched(), suppress(InputError):
                for statement in outline.flattened(source.read(path, shown).statements, main=False):
                    if not isinstance(statement.node, ast.Expr):
                        self._execute(statement, namespace)
        return self._modules[path]

    def _new_module(self, path: Path) -> ModuleType:
        """It is registered under a name of its own, since pickle and dataclasses look modules up."""
        module = self._modules[path] = ModuleType(f"lrcheck_submission_{next(_module_numbers)}")
        vars(module).update(__file__=str(path), __builtins__=self._builtins)
        sys.modules[module.__name__] = module
        return module

    def _local_names(self) -> set[str]:
        names = set()
        for node in self._nodes:
            if (
                isinstance(node, ast.ImportFrom) and self.importer.locate(node.module or "", node.level, self.path)
            ) or (isinstance(node, ast.Import) and self.importer.locate(node.names[0].name, 0, self.path)):
                names |= outline.binds(node)
        return names

    def _supply_usual_modules(self) -> None:
        used = {node.value.id for node in self._nodes if isinstance(node, ast.Attribute) and hasattr(node.value, "id")}
        taken = set().union(*map(outline.binds, self._nodes))
        for name in sorted(used & USUAL_MODULES.keys() - taken):
            self.namespace[name] = self.importer(USUAL_MODULES[name])
            if "*" not in taken:
                self.supplied.append(name)

    def _refuse_python_2(self) -> None:
        for statement in self.statements if "xrange" not in self.bound_names else ():
            for node in ast.walk(statement.node):
                if isinstance(node, ast.Name) and node.id == "xrange":
                    raise source.python_2(source.Place.of(statement.filename, node.lineno))


class _Loosen(ast.NodeTransformer):
    """A print that fails stops nothing, and a `return` that was lifted out of its function ends the statement."""

    def __init__(self) -> None:
        self._depth = 0

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self._depth += 1
        self.generic_visit(node)
        self._depth -= 1
        return node

    def visit_Return(self, node: ast.Return) -> ast.AST:
        return node if self._depth else ast.copy_location(ast.Break(), node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        if not (isinstance(node.value, ast.Call) and getattr(node.value.func, "id", "") == "print"):
            return node
        handler = ast.ExceptHandler(ast.Name("Exception", ast.Load()), None, [ast.Pass()])
        return ast.copy_location(ast.Try([node], [handler], [], []), node)


def _compiled(statement: Statement) -> CodeType:
    node = old_numpy.AcceptOneElementArrays().visit(_Loosen().visit(copy.deepcopy(statement.node)))
    module = ast.fix_missing_locations(ast.Module([node], []))
    # Annotations stay unevaluated, since they may name what an absent package holds.
    code: CodeType = compile(module, statement.filename, "exec", LAZY_ANNOTATIONS, dont_inherit=True)
    return code
