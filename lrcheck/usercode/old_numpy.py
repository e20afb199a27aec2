"""What NumPy 1 allowed and much published code still relies on."""

import ast
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

import numpy as np

from lrcheck.usercode.isolation import replaced

_ALIASES: dict[str, Any] = {
    "mat": np.asmatrix,
    "asfarray": lambda values, dtype=float: np.asarray(values, dtype),
    "asscalar": lambda array: array.item(),
    "float": float, "int": int, "object": object, "str": str, "float_": np.float64,
    "longfloat": np.longdouble, "unicode": str, "unicode_": np.str_, "string_": np.bytes_,
    "complex": complex, "complex_": np.complex128, "cfloat": np.complex128, "PZERO": 0.0, "NZERO": -0.0,
    "Inf": np.inf, "Infinity": np.inf, "infty": np.inf, "PINF": np.inf, "NINF": -np.inf, "NaN": np.nan, "NAN": np.nan,
    "product": np.prod, "cumproduct": np.cumprod, "round_": np.round, "alltrue": np.all, "sometrue": np.any,
    "trapz": np.trapezoid, "row_stack": np.vstack, "in1d": np.isin, "math": math,
}  # fmt: skip
REMOVED = {name: value for name, value in _ALIASES.items() if name not in vars(np)}
# `from numpy import *` never exported the aliases of Python's own names.
STARRED = {name: value for name, value in REMOVED.items() if not isinstance(value, type) or value.__module__ == "numpy"}


def aliases_supplied() -> AbstractContextManager[None]:
    return replaced(np, **REMOVED)


def _number(value: Any) -> Any:
    """An array of one element could stand for a number."""
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value


class _Cells:
    """An array whose cells accept an array of one element."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __getitem__(self, index: Any) -> Any:
        return self.array[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.array[index] = _number(value)


def _cells(holder: Any) -> Any:
    return _Cells(holder) if isinstance(holder, np.ndarray) and holder.dtype != object else holder


def _taking_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values, **options: function(*map(_number, values), **options)


MATH = ModuleType("math")
vars(MATH).update({name: _taking_arrays(value) if callable(value) else value for name, value in vars(math).items()})
vars(MATH).update({"__name__": "math", "__spec__": None, "__loader__": None, "__file__": "<frozen math>"})
HELPERS = {"__number__": _number, "__cells__": _cells}


class AcceptOneElementArrays(ast.NodeTransformer):
    """Rewrites `float(a)`, `int(a)` and `cells[i] = a` to use HELPERS."""

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        converts = isinstance(node.func, ast.Name) and node.func.id in ("float", "int")
        if converts and len(node.args) == 1 and not isinstance(node.args[0], ast.Starred):
            node.args[0] = _through("__number__", node.args[0])
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.Subscript:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            node.value = _through("__cells__", node.value)
        return node


def _through(helper: str, value: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(helper, ast.Load()), [value], []), value)
