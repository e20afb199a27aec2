"""Put a gate on each loop of a user's code, through which it reports its start, its passes and its end.

A tracer could tell the same, but on Python 3.11 it slows all code down severalfold. A closed gate costs one test.
"""

from __future__ import annotations

import ast
import copy
import gc
import linecache
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FrameType, FunctionType
from typing import Any, Protocol

from lrcheck.usercode import bytecode

_PLACEHOLDER = "lrcheck gate {}"
_COMPILERS = ("jit", "vectorize", "torch", "tf.")  # decorators that translate a function's code
_NOT_REPEATED = (ast.For, ast.While, ast.Global, ast.Nonlocal, ast.FunctionDef)


class Listener(Protocol):
    def started(self, gate: Gate, frame: FrameType) -> None: ...
    def came_round(self, gate: Gate, frame: FrameType) -> None: ...
    def ended(self, gate: Gate, frame: FrameType) -> None: ...


class Gate:
    """It lives among the constants of the loop's code, so the user's namespaces gain no name."""

    __slots__ = ("attended", "counting", "due", "is_traced", "left_at", "listener", "passes", "span")

    def __init__(self, listener: Listener | None, span: tuple[int, int, bool], is_traced: bool = False) -> None:
        self.listener = listener
        self.span = span  # the loop's first and last line, and whether it is a `for`
        self.is_traced = is_traced  # whether a tracer works it, and not the code itself
        self.attended = listener is not None  # whether starts and ends are reported
        self.counting = False
        self.passes = 0
        self.due = math.inf  # the next pass to report
        self.left_at = 0  # the line of the `break` or `return` that ended the loop

    def __reduce__(self) -> tuple[Any, ...]:
        """A function that is sent to another process takes closed gates with it."""
        return Gate, (None, self.span)

    def start(self) -> None:
        if self.listener:
            self.listener.started(self, sys._getframe(1))

    def tick(self) -> None:
        self.passes += 1
        if self.passes >= self.due and self.listener:
            self.listener.came_round(self, sys._getframe(1))

    def end(self) -> None:
        if self.listener:
            self.listener.ended(self, sys._getframe(1))


def compile_gated(module: ast.Module, filename: str, listener: Listener, flags: int = 0) -> CodeType:
    """The module's tree is changed."""
    fitter = _GateFitter(listener)
    tree = ast.fix_missing_locations(fitter.visit(module))
    return _with_gates(compile(tree, filename, "exec", flags, dont_inherit=True), fitter.gates)


def is_gated(code: CodeType) -> bool:
    return any(isinstance(constant, Gate) for constant in code.co_consts)


@contextmanager
def gated(codes: list[CodeType], listener: Listener) -> Iterator[None]:
    """For a while, the functions that have this code run a gated copy of it, if their source is at hand."""
    copies: dict[CodeType, CodeType] = {}
    looping = [code for code in codes if any(map(bytecode.loops, bytecode.nested(code))) and not is_gated(code)]
    for filename in {code.co_filename for code in looping}:
        with suppress(SyntaxError, ValueError):
            copies |= _copies([code for code in looping if code.co_filename == filename], listener)
    holders = gc.get_referrers(*copies) if copies else []
    originals = {each: each.__code__ for each in holders if isinstance(each, FunctionType) and each.__code__ in copies}
    for function, code in originals.items():
        function.__code__ = copies[code]
    try:
        yield
    finally:
        for function, code in originals.items():
            function.__code__ = code


def _copies(codes: list[CodeType], listener: Listener) -> dict[CodeType, CodeType]:
    """Only where the source still compiles to the very code that is loaded."""
    filename = codes[0].co_filename
    text = "".join(linecache.getlines(filename))
    flags = codes[0].co_flags & bytecode.LAZY_ANNOTATIONS
    tree = ast.parse(text)
    # A notebook compiles each statement by itself, which can give other code.
    units = [tree, *(ast.Module([statement], []) for statement in tree.body)]
    plain = {code for unit in units for code in bytecode.nested(compile(unit, filename, "exec", flags, True))}
    copies = bytecode.nested(compile_gated(tree, filename, listener, flags))
    by_place = {(each.co_qualname, each.co_firstlineno): each for each in copies}
    unchanged = [code for code in codes if code in plain and not code.co_name.startswith("<")]
    return {code: by_place[code.co_qualname, code.co_firstlineno] for code in unchanged}


def _with_gates(code: CodeType, gates: dict[str, Gate]) -> CodeType:
    def filled(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return _with_gates(constant, gates)
        return gates.get(constant, constant) if isinstance(constant, str) else constant

    return code.replace(co_consts=tuple(map(filled, code.co_consts)))


class _GateFitter(ast.NodeTransformer):
    """A string stands for each gate until the code is compiled."""

    def __init__(self, listener: Listener) -> None:
        self.gates: dict[str, Gate] = {}
        self._listener = listener
        self._enclosing: list[str] = []

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        is_translated = any(word in ast.unparse(each) for each in node.decorator_list for word in _COMPILERS)
        pauses = any(isinstance(each, ast.Yield | ast.YieldFrom | ast.AsyncFunctionDef) for each in ast.walk(node))
        if not is_translated and not pauses:  # a generator's loops do not nest inside those of its caller
            outer, self._enclosing = self._enclosing, []
            self.generic_visit(node)
            self._enclosing = outer
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_For(self, node: ast.For | ast.While) -> list[ast.stmt]:
        name = _PLACEHOLDER.format(len(self.gates))
        self.gates[name] = Gate(self._listener, (node.lineno, node.end_lineno or 0, isinstance(node, ast.For)))
        # An innermost loop may do very little in a pass, so behind a closed gate it runs as it was written.
        is_innermost = not any(isinstance(each, _NOT_REPEATED) for each in ast.walk(node) if each is not node)
        afterwards, node.orelse = ast.Module(node.orelse, []), []
        self._enclosing.append(name)
        self.generic_visit(node)
        self._enclosing.pop()
        self.generic_visit(afterwards)
        node.orelse = afterwards.body
        plain = copy.deepcopy(node) if is_innermost else None
        node.body.insert(0, _statement(f"if {name!r}.counting: {name!r}.tick()", node))
        opening = _statement(f"if {name!r}.attended: {name!r}.start()", node)
        end = _statement(f"if {name!r}.attended: {name!r}.end()", node)
        guarded = ast.copy_location(ast.Try([node], [], [], [end]), node)
        if plain is None:
            return [opening, guarded]
        assert isinstance(opening, ast.If)
        opening.body, opening.orelse = [*opening.body, guarded], [plain]
        return [opening]

    visit_While = visit_For

    def visit_Break(self, node: ast.Break | ast.Return) -> list[ast.stmt]:
        left = self._enclosing[-1:] if isinstance(node, ast.Break) else self._enclosing
        return [*(_statement(f"{name!r}.left_at = {node.lineno}", node) for name in left), node]

    visit_Return = visit_Break


def _statement(text: str, beside: ast.stmt) -> ast.stmt:
    """On the first line of another statement, so that tracebacks and tracers see no new line."""
    statement = ast.parse(text).body[0]
    for node in ast.walk(statement):
        vars(node).update(lineno=beside.lineno, end_lineno=beside.lineno, col_offset=0, end_col_offset=0)
    return statement
