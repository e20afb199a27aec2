"""The tracer of a user's own run. It is on only while it is needed, to see what lines write or to work gates."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from lrcheck.usercode import bytecode
from lrcheck.usercode.gates import Gate, Listener, is_gated
from lrcheck.usercode.source import is_lrchecks, is_users_frame
from lrcheck.usercode.values import COPIED_CELLS, leaves
from lrcheck.usercode.watching import LineWrites, Site, Trace, Write

ARGUMENT = "="  # ends the name of a write that is a value passed to a function
_PAUSES = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_LARGEST_CHANGED = 2000  # cells; a larger object that a line mentions is data, and stays as it is


class Tracer:
    def __init__(self, listener: Listener, on_write: Callable[[Write], None]) -> None:
        self.logging = False  # whether writes are wanted
        self.scouting = False  # whether loops without gates are wanted
        self.called: set[CodeType] = set()  # the user's code that ran while logging
        self._listener, self._on_write = listener, on_write
        self._lines = LineWrites(_LARGEST_CHANGED)
        self._gates: dict[int, dict[int, Gate]] = {}  # by the code's id, since its hash is slow
        self._codes: list[CodeType] = []  # so that no id is used again
        self._outer = sys.gettrace()

    def switch(self, is_on: bool, frame: FrameType | None = None) -> None:
        """A frame that is running already has to be named."""
        if is_on and frame and getattr(frame.f_trace, "tracer", None) is not self:
            frame.f_trace = self._probe(frame, frame.f_lineno)
        sys.settrace(self._on_call if is_on else self._outer)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Trace | None:
        if not (self.logging or self.scouting):  # a run is being counted, and only its own loop matters
            gates = self._gates.get(id(frame.f_code))
            return self._probe(frame, 0) if gates and any(gate.counting for gate in gates.values()) else None
        code = frame.f_code
        if not is_users_frame(frame) or is_lrchecks(code.co_filename):
            return None
        if not self.logging:
            return self._probe(frame, 0) if self._gates_of(code) else None
        self.called.add(code)
        if (caller := frame.f_back) and is_users_frame(caller):
            for name in code.co_varnames[: code.co_argcount]:
                for key, array in leaves(frame.f_locals.get(name), name, (), most_cells=COPIED_CELLS):
                    self._on_write(Write(Site(caller.f_code.co_filename, caller.f_lineno, key + ARGUMENT), array))
        return self._probe(frame, 0)

    def _gates_of(self, code: CodeType) -> dict[int, Gate]:
        if id(code) not in self._gates:
            self._codes.append(code)
            loops = bytecode.loops(code) if self.scouting and not (is_gated(code) or code.co_flags & _PAUSES) else {}
            spans = {line: (line, loop.last_line, loop.counts) for line, loop in loops.items()}
            self._gates[id(code)] = {line: Gate(self._listener, span, is_traced=True) for line, span in spans.items()}
        return self._gates[id(code)]

    def _probe(self, frame: FrameType, previous: int) -> Trace:
        """One frame's trace function. It is a closure because it runs on every line of a loop without a gate."""
        gates, inside = self._gates_of(frame.f_code), list[Gate]()
        body = range(0)  # the lines that do not start, repeat or end a loop

        def on_event(frame: FrameType, event: str, argument: Any) -> Trace:
            nonlocal previous, body
            if self.logging and event != "exception":
                for write in self._lines.of(frame, previous, event, argument):
                    self._on_write(write)
            line = frame.f_lineno
            if (line in gates and gates[line].attended) or (inside and (event == "return" or line not in body)):
                self._work(gates.get(line), inside, frame, event, previous)
                body = range(inside[-1].span[0], inside[-1].span[1] + 1) if inside else range(0)
            previous = line
            return on_event

        on_event.tracer = self  # type: ignore[attr-defined]
        return on_event

    def _work(self, gate: Gate | None, inside: list[Gate], frame: FrameType, event: str, previous: int) -> None:
        """Do for a loop what its gated code would."""
        if event == "exception":
            return
        while inside and (event == "return" or not inside[-1].span[0] <= frame.f_lineno <= inside[-1].span[1]):
            left = inside.pop()
            if previous == left.span[0]:
                left.passes -= left.counting  # the header's last test began no pass
            else:
                left.left_at = previous
            if left.attended:
                self._listener.ended(left, frame)
        if gate is None or event == "return":
            return
        if not inside or inside[-1] is not gate:
            inside.append(gate)
            if gate.attended:
                self._listener.started(gate, frame)
        if gate.counting:
            gate.passes += 1
            if gate.passes >= gate.due:
                self._listener.came_round(gate, frame)
