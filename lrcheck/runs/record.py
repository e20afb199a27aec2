"""What is kept of one loop while it runs: its first passes, a few later ones, its count and its end."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from lrcheck.diagnosis.landscape import MAX_WEIGHTS
from lrcheck.usercode import bytecode
from lrcheck.usercode.bytecode import Loop
from lrcheck.usercode.source import is_users_frame
from lrcheck.usercode.values import leaves
from lrcheck.usercode.watching import Pass, Snapshot

_FEWEST_PASSES = 4
WRITES_IN_A_PASS = 400
DATA_CELLS = 10**9
SMALL_CELLS = 2 * MAX_WEIGHTS  # after a loop's start, nothing larger is looked at


@dataclass(eq=False)
class Record:
    loop: Loop
    reach: list[CodeType]  # the loop's code, and all that it may call
    first: list[Pass] = field(default_factory=list)
    later: dict[int, Pass] = field(default_factory=dict)  # by their numbers, from 1
    restart: int = 0  # the number of the pass with which the loop began for the second time

    @property
    def names(self) -> set[str]:
        """The globals and attributes that the code uses."""
        return {name for code in self.reach for name in code.co_names}

    def forget(self, number: int) -> None:
        """Drop the latest pass, unless there are hardly any others."""
        if self.later.pop(number, None) is None and len(self.first) == number > _FEWEST_PASSES:
            self.first.pop()

    def snapshot(self, frame: FrameType, most_cells: int = SMALL_CELLS) -> Snapshot:
        shared = frame.f_globals
        variables = {name: shared[name] for code in self.reach for name in code.co_names if name in shared}
        variables |= {} if frame.f_locals is shared else frame.f_locals
        return _numbers_in(variables | (self._columns(variables) if most_cells == DATA_CELLS else {}), most_cells)

    def _columns(self, variables: dict[str, Any]) -> dict[str, Any]:
        """Those of each DataFrame that the code picks by name."""
        words = [word for code in self.reach for word in (*code.co_consts, *code.co_names) if isinstance(word, str)]
        frames = {name: value for name, value in variables.items() if type(value).__name__ == "DataFrame"}
        return {f"{name}[{word!r}]": each[word] for name, each in frames.items() for word in words if word in each}

    def mentioned(self, first_line: int, last_line: int) -> set[str]:
        """The variables and attributes that these lines of the loop's code name."""
        lines = [pair for code in bytecode.nested(self.loop.code) for pair in bytecode.line_effects(code).items()]
        effects = [each for line, each in lines if first_line <= line <= last_line]
        return set().union(*(each.assigns | each.mentions | each.attributes for each in effects))


def reach_of(frame: FrameType) -> list[CodeType]:
    """A frame's code, and all the user's code that it may call."""
    own = frame.f_locals.get("self")
    scope = {} if frame.f_locals is frame.f_globals else frame.f_locals
    return bytecode.reach(frame.f_code, frame.f_globals, None if own is None else type(own), scope, list(scope))


def callers(frame: FrameType | None) -> Iterator[Snapshot]:
    """The variables of a frame and of the user's frames that led to it, the nearest first."""
    while frame:
        if is_users_frame(frame):
            variables = {name: value for name, value in frame.f_locals.items() if not name.startswith("_")}
            yield _numbers_in(variables, DATA_CELLS)
        frame = frame.f_back


def root(key: str) -> str:
    """The variable in an expression such as `self.params['w']`."""
    return key.partition(".")[0].partition("[")[0]


def _numbers_in(variables: dict[str, Any], most_cells: int) -> Snapshot:
    pairs = (leaves(value, name, most_cells=most_cells) for name, value in variables.items())
    return {key: array for each in pairs for key, array in each}
