"""What compiled code shows: its loops, what each line writes, and the code that it can reach.

Bytecode serves where the source cannot, since a function typed at a prompt has none.
"""

import __future__

import dis
import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from lrcheck.usercode.source import Place, is_users, is_users_class

LAZY_ANNOTATIONS: int = __future__.annotations.compiler_flag
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_NO_WAY_ON = ("RETURN_", "RAISE_", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD")
_CACHED = 4096


class Loop(NamedTuple):
    code: CodeType
    line: int
    last_line: int
    counts: bool  # a `for`, not a `while`
    repeats: bool = True  # False if every path leaves it in its first pass

    @property
    def place(self) -> Place:
        return Place.of(self.code.co_filename, self.line)


@dataclass
class LineEffects:
    assigns: set[str] = field(default_factory=set)
    mentions: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    mutates: bool = False  # it may change an object that it mentions


@lru_cache(_CACHED)
def instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def _line(instruction: dis.Instruction) -> int:
    return (instruction.positions and instruction.positions.lineno) or 0


@lru_cache(_CACHED)
def _loop_spans(code: CodeType) -> dict[int, tuple[int, bool, bool]]:
    steps = [] if code.co_name in _COMPREHENSIONS else [each for each in instructions(code) if _line(each)]
    spans: dict[int, tuple[int, bool, bool]] = {}
    # A `for` that returns in its first pass has no way back, but is a loop all the same.
    for header in (each for each in steps if each.opname == "FOR_ITER"):
        body = [each for each in steps if header.offset <= each.offset < header.argval]
        spans[_line(header)] = (max(map(_line, body)), True, False)
    for jump in (each for each in instructions(code) if "JUMP_BACKWARD" in each.opname):
        on_the_way = _leading_to(jump, instructions(code))
        if body := [each for each in steps if each.offset in on_the_way]:
            first, last = min(map(_line, body)), max(map(_line, body))
            known_last, _, repeats = spans.get(first, (0, False, False))
            spans[first] = (max(last, known_last) if repeats else last, body[0].opname == "FOR_ITER", True)
    return spans


def _leading_to(jump: dis.Instruction, steps: list[dis.Instruction]) -> set[int]:
    """The offsets from which a loop comes round. Its range may also hold a copy of what follows the loop."""
    inside = [each for each in steps if jump.argval <= each.offset <= jump.offset]
    ways = [(each.offset, each.argval) for each in inside if each.opcode in dis.hasjrel]
    ways += [(one.offset, other.offset) for one, other in pairwise(inside) if not one.opname.startswith(_NO_WAY_ON)]
    found = {jump.offset}
    sources = defaultdict(list)
    for source, target in ways:
        sources[target].append(source)
    waiting = [jump.offset]
    while waiting:
        more = set(sources[waiting.pop()]) - found
        found |= more
        waiting += more
    return found


def loops(code: CodeType) -> dict[int, Loop]:
    """Each loop, by the line of its header."""
    return {line: Loop(code, line, *span) for line, span in _loop_spans(code).items()}


@lru_cache(_CACHED)
def line_effects(code: CodeType) -> Mapping[int, LineEffects]:
    effects: defaultdict[int, LineEffects] = defaultdict(LineEffects)
    for each in instructions(code):
        line = effects[_line(each)]
        names = each.argval if isinstance(each.argval, tuple) else (each.argval,)
        action, _, target = each.opname.partition("_")
        if target in ("ATTR", "METHOD"):
            line.attributes.add(each.argval)
            line.mutates |= action == "STORE" or each.argval in ("append", "step")
        elif action == "STORE" and target in ("SUBSCR", "SLICE"):
            line.mutates = True
        elif action in ("LOAD", "STORE") and target.startswith(("FAST", "NAME", "GLOBAL", "DEREF")):
            stored = {"STORE_FAST_LOAD_FAST": 1}.get(each.opname, len(names) if action == "STORE" else 0)
            line.assigns.update(names[:stored])
            line.mentions.update(names[stored:])
    return effects


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def operands(code: CodeType, *operations: str) -> list[Any]:
    """What these operations act on, in order and once each, inner functions included."""
    found = (each.argval for inner in nested(code) for each in instructions(inner) if each.opname in operations)
    return list(dict.fromkeys(found))


def constants(code: CodeType) -> list[Any]:
    """Since Python 3.14, small integers are not among `co_consts`."""
    return [*code.co_consts, *(each.argval for each in instructions(code) if each.opname == "LOAD_SMALL_INT")]


def attributes_of_self(code: CodeType) -> Iterator[str]:
    steps = [each for each in instructions(code) if each.opname != "COPY"]  # as in `self.w -= step`
    for load, access in pairwise(steps):
        name = load.argval[-1] if isinstance(load.argval, tuple) and load.argval else load.argval
        loads_self = load.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "STORE_FAST_LOAD")) and name in ("self", "this")
        if loads_self and access.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield access.argval


def unwrapped(function: Any) -> Any:
    """The function behind a decorator, even one that does not say what it wraps."""
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None)
    if code and code.co_flags & inspect.CO_VARARGS and code.co_varnames[: code.co_argcount] in ((), ("self",)):
        for inner in inspect.getclosurevars(function).nonlocals.values():
            if isinstance(inner, FunctionType) and inner is not function:
                return unwrapped(inner)
    return function


def plain_function(value: Any) -> FunctionType | None:
    """The user's function that runs when this is called, if there is one."""
    while isinstance(value, partial | staticmethod | classmethod) or inspect.ismethod(value):
        value = value.func if isinstance(value, partial) else value.__func__
    if not isinstance(value, FunctionType):
        return None
    function = unwrapped(value)
    return function if isinstance(function, FunctionType) and is_users(function.__code__.co_filename) else None


def reach(
    code: CodeType,
    namespace: Mapping[str, Any],
    owner: type | None,
    scope: Mapping[str, Any],
    local_names: Iterable[str] = (),
) -> list[CodeType]:
    """The code itself, then all the user's code that it may call. `scope` overrides `namespace`.

    `local_names` are the code's own variables whose values `scope` holds, as it may for a running frame.
    """
    found: list[CodeType] = []
    waiting: list[tuple[CodeType, Mapping[str, Any], type | None]] = [(code, namespace, owner)]
    while waiting:
        current, home, cls = waiting.pop(0)
        if any(current is each for each in found):
            continue
        found += nested(current)
        names = {name for inner in nested(current) for name in inner.co_names}
        visible = {**home, **scope} if home is namespace else home
        named = names.union(local_names) if current is code else names
        values = [visible[name] for name in sorted(named) if name in visible]
        holders = [value if isinstance(value, ModuleType | type) else type(value) for value in values]
        callees: list[tuple[Any, type | None]] = [(value, None) for value in values]
        for holder in filter(_holds_users_code, [*holders, cls]):
            holder_class = holder if isinstance(holder, type) else None
            for name in sorted(names | ({"__call__", "forward"} if holder is not cls else set())):
                callees.append((_member(holder, name), holder_class))
        for value, holder_class in callees:
            if function := plain_function(value):
                waiting.append((function.__code__, function.__globals__, holder_class))
    return found


def _member(holder: Any, name: str) -> Any:
    return inspect.getattr_static(holder, name, None)


def _holds_users_code(holder: Any) -> bool:
    if isinstance(holder, ModuleType):
        return is_users(str(vars(holder).get("__file__", "<frozen>")))
    return holder is not None and is_users_class(holder)
