"""Run a user's code under a tracer: limit it, and see the values that its loops pass through."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.usercode import bytecode
from lrcheck.usercode.bytecode import Loop
from lrcheck.usercode.source import Place, is_users_frame
from lrcheck.usercode.values import MAX_CELLS, kept, leaves

Snapshot = dict[str, Array]
Trace = Callable[[FrameType, str, Any], Any]

_CLOCK_EVERY = 64  # events between two looks at the clock
_CALLS_KEPT = 3  # of each function
_WRITES_KEPT = 6000
_NUMBERS_SEARCHED = 400


class _Stop(BaseException):
    """Ends the run from inside. `except Exception` does not catch it."""


class Site(NamedTuple):
    """A line, and a name that it writes."""

    filename: str
    line: int
    name: str

    @property
    def place(self) -> Place:
        return Place.of(self.filename, self.line)


class Write(NamedTuple):
    site: Site
    value: Array


@dataclass(eq=False)
class Pass:
    """One time round a loop."""

    before: Snapshot
    after: Snapshot
    writes: list[Write]

    @cached_property
    def possible_logits(self) -> Array:
        """The size of each number written, and of the logit that it would be the probability of, in order."""
        values = [value.ravel()[:_NUMBERS_SEARCHED] for _, value in self.writes[:_NUMBERS_SEARCHED]]
        sizes = np.abs(np.concatenate([np.zeros(0), *values]))
        return np.sort(np.r_[sizes, np.abs(np.log(sizes / (1 - sizes)))])


class LineWrites:
    """Tells what a line that has just run wrote. `largest_changed` bounds the cells of what it may change in place."""

    def __init__(self, largest_changed: int = MAX_CELLS) -> None:
        self._largest_changed = largest_changed
        self._latest: dict[str, bytes] = {}

    def of(self, frame: FrameType, line: int, event: str, argument: Any) -> Iterator[Write]:
        for key, array in self._values(frame, line, event, argument) if line else ():
            self._latest[key] = array.tobytes() if array.size <= self._largest_changed else b""
            yield Write(Site(frame.f_code.co_filename, line, key), array)

    def _values(self, frame: FrameType, line: int, event: str, argument: Any) -> Iterator[tuple[str, Array]]:
        if effects := bytecode.line_effects(frame.f_code).get(line):
            for name in sorted(effects.assigns):
                yield from leaves(variable(frame, name), name, attributes=())
            for name in sorted(effects.mentions - effects.assigns) if effects.mutates else ():
                values = leaves(variable(frame, name), name, effects.attributes, most_cells=self._largest_changed)
                yield from ((key, array) for key, array in values if self._latest.get(key) != array.tobytes())
        if event == "return":
            yield from leaves(argument, "return", attributes=())


class Call(NamedTuple):
    arguments: dict[str, Any]
    globals: dict[str, Any]
    caller: Site | None


@contextmanager
def unwatched() -> Iterator[None]:
    """For work that is not the user's, such as importing a library. It counts against no limit."""
    trace, start = sys.gettrace(), time.thread_time()
    limit = getattr(trace, "__self__", None)
    if not isinstance(limit, Limit):
        yield
        return
    sys.settrace(None)
    try:
        yield
    finally:
        limit.deadline += time.thread_time() - start
        sys.settrace(trace)


class Limit:
    """Stops code after so many of its lines. The clock is only for time spent inside libraries."""

    def __init__(self, lines: float, seconds: float) -> None:
        self.lines_left, self.deadline = lines, time.thread_time() + seconds
        self.cut = False
        self._events = 0
        self._import_began: float | None = None

    def run(self, action: Callable[[], Any]) -> Any:
        """The action's result, or None if it was cut short."""
        outer = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            return action()
        except _Stop:
            return None
        finally:
            sys.settrace(outer)

    def stop(self) -> None:
        self.cut = True
        raise _Stop

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Trace | None:
        if frame.f_code.co_name == "_find_and_load" and self._import_began is None:
            self._import_began = time.thread_time()
            return self._during_import
        if self._is_late():
            self.stop()
        if not is_users_frame(frame):
            return None
        self.lines_left -= 1
        return self.enter(frame)

    def _during_import(self, frame: FrameType, event: str, argument: Any) -> Trace:
        """The clock waits, since a library whose import is cut short stays broken."""
        if event == "return" and self._import_began is not None:
            self.deadline += time.thread_time() - self._import_began
            self._import_began = None
        return self._during_import

    def _is_late(self) -> bool:
        self._events += 1
        is_due = self._events % _CLOCK_EVERY == 0 and self._import_began is None
        return is_due and time.thread_time() > self.deadline

    def enter(self, frame: FrameType) -> Trace | None:
        return self._count

    def _count(self, frame: FrameType, event: str, argument: Any) -> Trace:
        self.lines_left -= 1
        if self.lines_left < 0 or self._is_late():
            self.stop()
        return self._count


class CallLog(Limit):
    """Also keeps the arguments of each function's first calls."""

    def __init__(self, lines: float, seconds: float) -> None:
        super().__init__(lines, seconds)
        self.calls: defaultdict[CodeType, list[Call]] = defaultdict(list)

    def enter(self, frame: FrameType) -> Trace | None:
        code = frame.f_code
        if not code.co_name.startswith("<") and len(self.calls[code]) < _CALLS_KEPT:
            names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            arguments = {name: kept(value) for name, value in frame.f_locals.items() if name in names}
            back = frame.f_back
            caller = Site(back.f_code.co_filename, back.f_lineno, "") if back and is_users_frame(back) else None
            self.calls[code].append(Call(arguments, dict(frame.f_globals), caller))
        return self._count


@dataclass
class _Round:
    """One execution of a loop."""

    loop: Loop
    start: Snapshot
    first_write: int = 0
    passes: int = 0
    trains: bool = False


@dataclass
class _Frame:
    loops: dict[int, Loop]
    rounds: list[_Round] = field(default_factory=list)
    line: int = 0


class LoopTracer(CallLog):
    """Tells its subclasses when a loop starts, comes round and ends. `shared` are the globals worth a look."""

    def __init__(self, lines: float, seconds: float, shared: Collection[str]) -> None:
        super().__init__(lines, seconds)
        self._shared = shared
        self._frames: dict[FrameType, _Frame] = {}

    def snapshot(self, frame: FrameType) -> Snapshot:
        variables = {name: frame.f_globals[name] for name in self._shared if name in frame.f_globals}
        if frame.f_locals is not frame.f_globals:
            variables.update(frame.f_locals)
        return {key: array for name, value in variables.items() for key, array in leaves(value, name)}

    def track(self, frame: FrameType) -> Trace:
        self._frames[frame] = _Frame(bytecode.loops(frame.f_code))
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Trace:
        state, line = self._frames[frame], frame.f_lineno or 0
        if event == "exception":
            return self._on_event
        self.after_line(frame, state.line, event, argument)
        rounds = state.rounds
        while rounds and (event == "return" or not rounds[-1].loop.line <= line <= rounds[-1].loop.last_line):
            self.ended(frame, rounds[-1], at_header=state.line == rounds[-1].loop.line)
            rounds.pop()
        if event == "return":
            del self._frames[frame]
        elif line in state.loops:
            if rounds and rounds[-1].loop.line == line:
                rounds[-1].passes += 1
                self.came_round(frame, rounds[-1])
            else:
                rounds.append(_Round(state.loops[line], {}))
                self.started(frame, rounds[-1])
        state.line = line
        self._count(frame, event, argument)
        return self._on_event

    def after_line(self, frame: FrameType, line: int, event: str, argument: Any) -> None:
        pass

    def started(self, frame: FrameType, current: _Round) -> None:
        pass

    def came_round(self, frame: FrameType, current: _Round) -> None:
        pass

    def ended(self, frame: FrameType, current: _Round, at_header: bool) -> None:
        pass


class Recorder(LoopTracer):
    """Keeps the first passes of every loop, and what each line writes.

    It stops once a loop has gone round `longest` times, which is more than any loop over the rows does.
    `nudge` is called with the frame when a loop starts, and may change a variable.
    """

    def __init__(
        self,
        lines: float,
        seconds: float,
        shared: Collection[str],
        passes_kept: int = 0,
        longest: float = float("inf"),
        nudge: Callable[[FrameType, Loop], None] | None = None,
    ) -> None:
        super().__init__(lines, seconds, shared)
        self.passes: defaultdict[Loop, list[Pass]] = defaultdict(list)
        self.writes: list[Write] = []
        self._passes_kept, self._longest, self._nudge = passes_kept, longest, nudge
        self._lines = LineWrites()
        self._entries: dict[CodeType, _Round] = {}

    def enter(self, frame: FrameType) -> Trace:
        super().enter(frame)
        code = frame.f_code
        if code.co_name in code.co_names:  # a recursion is a loop too
            recurs = any(other.f_code is code for other in self._frames)
            if recurs and code in self._entries:
                self.came_round(frame, self._entries[code])
            else:
                self._entries[code] = _Round(Loop(code, code.co_firstlineno, code.co_firstlineno, False), {})
                self.started(frame, self._entries[code])
        return self.track(frame)

    def started(self, frame: FrameType, current: _Round) -> None:
        if self._nudge:
            self._nudge(frame, current.loop)
        if len(self.passes[current.loop]) < self._passes_kept:
            current.start, current.first_write = self.snapshot(frame), len(self.writes)

    def came_round(self, frame: FrameType, current: _Round) -> None:
        passes = self.passes[current.loop]
        if len(passes) < self._passes_kept:
            now = self.snapshot(frame)
            passes.append(Pass(current.start, now, self.writes[current.first_write :]))
            current.start, current.first_write = now, len(self.writes)
        if current.passes >= self._longest:
            self.stop()

    def ended(self, frame: FrameType, current: _Round, at_header: bool) -> None:
        if not at_header and not sys.exc_info()[0] and not current.passes:
            self.came_round(frame, current)  # it left in its first pass, which is all there is to see

    def after_line(self, frame: FrameType, line: int, event: str, argument: Any) -> None:
        if len(self.writes) < _WRITES_KEPT:
            self.writes += self._lines.of(frame, line, event, argument)


class Follower(LoopTracer):
    """Lets one training loop run on, and keeps only the state in which it ends."""

    def __init__(self, lines: float, seconds: float, shared: Collection[str], loop: Loop) -> None:
        super().__init__(lines, seconds, shared)
        self.first: Snapshot = {}
        self.last: Snapshot = {}
        self.stopped_itself = False  # by a rule of its own, and not because its count was used up
        self._loop = loop

    def enter(self, frame: FrameType) -> Trace | None:
        code = frame.f_code
        if code == self._loop.code and self._loop.line == code.co_firstlineno:  # a recursion
            self.last, self.stopped_itself = self.snapshot(frame), True
            self.first = self.first or self.last
        return self.track(frame) if bytecode.loops(code) else None

    def stop(self) -> None:
        for frame in self._frames:
            if frame.f_code == self._loop.code:
                self.last = self.snapshot(frame)
        super().stop()

    def started(self, frame: FrameType, current: _Round) -> None:
        if current.loop == self._loop:
            self.first = self.first or self.snapshot(frame)
            for state in self._frames.values():
                for enclosing in state.rounds:
                    enclosing.trains = True

    def ended(self, frame: FrameType, current: _Round, at_header: bool) -> None:
        if current.loop == self._loop:
            self.last = self.snapshot(frame)
        if current.trains and not (at_header and current.loop.counts):
            self.stopped_itself |= not is_a_budget(current.passes, self.first, frame.f_code)


def is_a_budget(passes: int, variables: Snapshot, code: CodeType) -> bool:
    """Whether a variable or a constant holds the number of passes that a loop made."""
    counts = [float(value) for value in variables.values() if value.ndim == 0]
    counts += [value for value in bytecode.constants(code) if isinstance(value, int | float)]
    return any(count > 2 and count % 1 == 0 and abs(passes - count) <= 1 for count in counts)


def variable(frame: FrameType, name: str) -> Any:
    variables = frame.f_locals
    return variables[name] if name in variables else frame.f_globals.get(name)
