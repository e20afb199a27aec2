"""Find the training runs among a program's loops while they run, and follow each to its end.

Every loop's first passes are recorded and read. A loop that does not train is then left alone. One that does is only
counted, but for a few passes that show whether its rule stays the same. A run goes on over the epochs of an outer
loop for as long as its weights carry over.
"""

from __future__ import annotations

import math
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType

import numpy as np

from lrcheck.diagnosis.outcome import Halt
from lrcheck.model.arrays import Array
from lrcheck.runs import terms
from lrcheck.runs.reading import FEWEST_UPDATES, Reading, read, why_unread
from lrcheck.runs.record import DATA_CELLS, SMALL_CELLS, WRITES_IN_A_PASS, Record, callers, reach_of
from lrcheck.usercode.bytecode import Loop
from lrcheck.usercode.gates import Gate
from lrcheck.usercode.source import Place, describe_error
from lrcheck.usercode.tracing import Tracer
from lrcheck.usercode.values import COPIED_CELLS
from lrcheck.usercode.watching import Pass, Snapshot, Write, is_a_budget

FIRST_PASSES = 20
LATER_RATIO = 1.5  # between the numbers of the later passes that are kept
EPOCHS_COMPARED = 3  # after which the weights are taken to carry over
MOST_RUNS = 200
TRIES, MOST_TRIES = 2, 10  # at reading a loop that does not train: in a row, and in all


@dataclass(eq=False)
class _Visit:
    """One execution of a loop."""

    gate: Gate
    frame: FrameType
    began: int  # the gate's count


@dataclass(eq=False)
class Followed:
    """A loop that may be training."""

    record: Record
    began: int  # the gate's count
    around: list[_Visit]  # the loops that it began in, the outermost first
    frame: FrameType | None = None  # of its latest execution
    reading: Reading | None = None
    stride: int = 1  # how many times it goes round for one update, which counts as one pass
    tried: int = 0  # the number of passes at the last attempt to read it
    executions: int = 0
    epochs: _Visit | None = None  # the outermost loop over which its weights have carried over
    coasting: _Visit | None = None  # until this ends, the loop's own starts and ends are not looked at
    current: Pass | None = None  # the one that is being recorded
    passes: int = 0
    last: Snapshot = field(default_factory=dict)
    halt: Halt = Halt.BUDGET
    left_at: Place | None = None  # the `break`, `return` or `while` that ended it
    is_traced: bool = False  # for want of gates
    last_line: int = 0  # at which its last pass was left, if that was not finished

    def passes_begun(self, gate: Gate) -> int:
        return math.ceil((gate.passes - self.began) / self.stride)

    def wait_for(self, number: int, gate: Gate) -> None:
        gate.due = self.began + (number - 1) * self.stride + 1

    @property
    def weights(self) -> Array | None:
        return self.reading.weights_in(self.last) if self.reading else None


class Watcher:
    """`scouts` says whether to trace loops that have no gates."""

    def __init__(self, scouts: bool = False) -> None:
        self.runs: list[Followed] = []
        self.unread: dict[Place, str] = {}  # the loops that seemed to train, and why they could not be read
        self._scouts, self.is_closed = scouts, False
        self._tracer = Tracer(self, self._write)
        self._thread = threading.get_ident()
        self._visits: list[_Visit] = []
        self._followed: dict[Gate, Followed] = {}
        self._logs: list[list[Write]] = []  # of the passes that have room for more
        self._trainers: set[Gate] = set()
        self._failures: Counter[Gate] = Counter()

    def open(self, frame: FrameType) -> None:
        self._trace(frame)

    def close(self) -> None:
        self._tracer.switch(False)
        self.is_closed = True
        while self._visits:
            self._safely(self._end, self._visits[-1].gate, self._visits[-1].frame)

    @property
    def progress(self) -> str:
        for gate, each in list(self._followed.items()):
            if each.reading:
                return f"run {len(self.runs)} is at update {each.passes_begun(gate):,}"
        return f"{len(self.runs)} of its runs have ended" if self.runs else "no training yet"

    def started(self, gate: Gate, frame: FrameType) -> None:
        if (followed := self._followed.get(gate)) and followed.coasting:
            followed.frame, gate.left_at = frame, 0
        else:
            self._attend(self._start, gate, frame)

    def came_round(self, gate: Gate, frame: FrameType) -> None:
        self._attend(self._come_round, gate, frame)

    def ended(self, gate: Gate, frame: FrameType) -> None:
        if not ((followed := self._followed.get(gate)) and followed.coasting and followed.current is None):
            self._attend(self._end, gate, frame)

    def _attend(self, action: Callable[[Gate, FrameType], None], gate: Gate, frame: FrameType) -> None:
        if self.is_closed:  # a closure has kept its gates
            gate.attended = gate.counting = False
        elif threading.get_ident() == self._thread:
            self._tracer.switch(False)
            self._safely(action, gate, frame)
            self._trace(frame)

    def _safely(self, action: Callable[[Gate, FrameType], None], gate: Gate, frame: FrameType) -> None:
        """Nothing that goes wrong here may reach the user's code."""
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                action(gate, frame)
        except Exception as error:
            self.unread[Place.of(frame.f_code.co_filename, gate.span[0])] = f"lrcheck met {describe_error(error)}"
            self._visits = [visit for visit in self._visits if visit.gate is not gate]
            self._drop(gate)
            gate.attended = False

    def _trace(self, frame: FrameType | None) -> None:
        """The tracer rests while a run is counted, unless it is what counts."""
        running = [
            (gate, each)
            for gate, each in self._followed.items()
            if each.reading and (each.coasting or any(visit.gate is gate for visit in self._visits))
        ]
        self._tracer.logging, self._tracer.scouting = bool(self._logs), self._scouts and not running
        counts = any(gate.is_traced or (each.coasting and each.coasting.gate.is_traced) for gate, each in running)
        self._tracer.switch(self._tracer.logging or self._tracer.scouting or counts, frame)

    def _write(self, write: Write) -> None:
        if write.value.size > COPIED_CELLS:  # a sample still shows whether they are logits
            write = write._replace(value=write.value.ravel()[:SMALL_CELLS].copy())
        for log in self._logs:
            log.append(write)
        if any(len(log) >= WRITES_IN_A_PASS for log in self._logs):
            self._logs = [log for log in self._logs if len(log) < WRITES_IN_A_PASS]
            self._trace(None)

    def _start(self, gate: Gate, frame: FrameType) -> None:
        followed = self._followed.get(gate)
        if followed and not self._carries_on(followed, frame):
            self._finish(gate)
            followed = None
        if followed is None and gate in self._trainers and len(self.runs) >= MOST_RUNS:
            self.unread[Loop(frame.f_code, *gate.span).place] = f"lrcheck stops watching after {MOST_RUNS} runs"
            gate.attended = False
            return
        if followed is None:
            record = Record(Loop(frame.f_code, *gate.span), reach_of(frame))
            followed = self._followed[gate] = Followed(record, gate.passes, list(self._visits))
            followed.last = record.snapshot(frame, DATA_CELLS)
            followed.stride = terms.rows_in_an_update(record, followed.last)
        followed.frame, followed.executions = frame, followed.executions + 1
        gate.counting, gate.left_at = True, 0
        if followed.executions == 2:
            followed.record.restart = followed.passes_begun(gate) + 1
        if followed.executions <= 2:
            followed.wait_for(followed.passes_begun(gate) + 1, gate)
        if not followed.coasting:
            self._visits.append(_Visit(gate, frame, gate.passes))

    def _carries_on(self, followed: Followed, frame: FrameType) -> bool:
        """Whether a loop that starts again goes on with its run, as in a new epoch."""
        shared = [visit for visit in followed.around if visit in self._visits]
        if shared and followed.reading:
            start = followed.record.snapshot(frame)
            if not followed.reading.carries_over(followed.last, start):
                if not self._restarts_by_mistake(followed, shared[-1], frame, start):
                    return False
                followed.reading = followed.reading.restarting(shared[-1].gate.span[0])
            if followed.executions >= EPOCHS_COMPARED and followed.epochs is shared[-1]:
                followed.coasting = shared[-1]
        followed.epochs = shared[-1] if shared and followed.epochs not in shared else followed.epochs
        return bool(shared)

    def _restarts_by_mistake(self, followed: Followed, outer: _Visit, frame: FrameType, start: Snapshot) -> bool:
        """A loop over epochs that gives each of them new weights, but the same step."""
        assert followed.reading is not None
        trajectory = followed.reading.trajectory
        epoch = len(trajectory.design.y) / trajectory.batch_size
        is_one_epoch = trajectory.batches and abs(followed.passes / followed.executions - epoch) < 1
        is_over_epochs = outer.frame is frame and terms.counts_epochs(frame.f_code, outer.gate.span[0])
        return bool(is_one_epoch and is_over_epochs and followed.reading.keeps_its_settings(followed.last, start))

    def _come_round(self, gate: Gate, frame: FrameType) -> None:
        gate.due = math.inf
        if (followed := self._followed.get(gate)) is None:
            return
        record, number = followed.record, followed.passes_begun(gate)
        before = self._close_pass(followed, frame)
        if number > FIRST_PASSES and not self._read(gate, followed):
            self._give_up(gate)
            return
        before = followed.last if number == 1 else before or record.snapshot(frame)
        followed.current = Pass(before, {}, [])
        if number <= FIRST_PASSES:
            record.first.append(followed.current)
        else:
            record.later[number] = followed.current
        if number <= FIRST_PASSES or (followed.reading and followed.reading.trajectory.batches):
            self._logs.append(followed.current.writes)
        followed.wait_for(number + 1, gate)
        if number > FIRST_PASSES and {number - 1, number - 2} <= record.later.keys() and number != record.restart:
            # Two passes in a row show a velocity too. The third was only opened to close them.
            self._close_pass(followed, frame)
            del record.later[number]
            epoch = max(record.restart - 1, 1)
            followed.wait_for(math.ceil(LATER_RATIO * number / epoch) * epoch + 1, gate)

    def _close_pass(self, followed: Followed, frame: FrameType) -> Snapshot | None:
        if (current := followed.current) is None:
            return None
        # In its first pass, broadcasting may blow the weights up.
        most_cells = COPIED_CELLS if len(followed.record.first) == 1 else SMALL_CELLS
        current.after, followed.current = followed.record.snapshot(frame, most_cells), None
        followed.record.reach += self._tracer.called.difference(followed.record.reach)
        self._logs = [log for log in self._logs if log is not current.writes]
        return current.after

    def _end(self, gate: Gate, frame: FrameType) -> None:
        if (followed := self._followed.get(gate)) and self._close_pass(followed, frame) and gate.left_at:
            followed.record.forget(followed.passes_begun(gate))  # on its way out it may put earlier weights back
        while any(visit.gate is gate for visit in self._visits):
            self._leave(self._visits.pop())
        if not self._visits:
            self._tracer.called.clear()
            for other, count in self._failures.items():  # a loop that did not train may do so on other data
                other.attended |= count < MOST_TRIES

    def _leave(self, visit: _Visit) -> None:
        for gate, followed in reversed(list(self._followed.items())):
            if self._followed.get(gate) is not followed:
                continue  # it was dropped for a loop inside it
            if visit.gate is gate or visit is followed.epochs or visit is followed.coasting:
                self._note_the_end(gate, followed, visit)
            # A very short `for` says too little by itself, and is read together with its next executions.
            is_telling = followed.passes >= FEWEST_UPDATES or followed.halt != Halt.BUDGET
            if visit.gate is gate and followed.executions == 1 and is_telling:
                self._read(gate, followed)
            if visit is followed.around[0] if followed.around else visit.gate is gate:
                self._finish(gate)

    def _note_the_end(self, gate: Gate, followed: Followed, visit: _Visit) -> None:
        assert followed.frame is not None
        followed.coasting, followed.passes = None, followed.passes_begun(gate)
        followed.last, followed.last_line = followed.record.snapshot(followed.frame), gate.left_at
        error, (header, _, is_a_for) = sys.exception(), visit.gate.span
        followed.left_at = Place.of(visit.frame.f_code.co_filename, visit.gate.left_at or header)
        if error and error.__traceback__ and error.__traceback__.tb_frame is visit.frame:
            followed.halt = Halt.CUT_SHORT
        elif is_a_for and not visit.gate.left_at:
            followed.halt = Halt.BUDGET
        else:
            variables = followed.record.first[0].before if followed.record.first else {}
            constant = {
                key: value for key, value in variables.items() if np.array_equal(value, followed.last.get(key, []))
            }
            counts = [followed.passes]
            if visit.gate is not gate:
                counts.append(visit.gate.passes - visit.began)
            is_used_up = any(is_a_budget(count, constant, visit.frame.f_code) for count in counts)
            followed.halt = Halt.BUDGET if is_used_up else Halt.OWN_RULE

    def _read(self, gate: Gate, followed: Followed) -> bool:
        """Whether the loop trains. It is read again only if more passes have come."""
        count = len(followed.record.first)
        if count > followed.tried and not (followed.reading and followed.tried == FIRST_PASSES):
            followed.tried, is_new = count, followed.reading is None
            reading = read(followed.record, lambda: callers(followed.frame))
            followed.reading = reading or followed.reading
            if reading and is_new:
                return self._accept(gate, followed)
        return followed.reading is not None

    def _accept(self, gate: Gate, followed: Followed) -> bool:
        """The innermost loop that trains is the one that updates. Those around it count its epochs or its runs."""
        outer = [self._followed.get(visit.gate) for visit in followed.around]
        if any(each and each.reading and each.reading.rule for each in outer):
            followed.reading = None
            return False
        for visit in followed.around:
            self._drop(visit.gate)
            visit.gate.counting, visit.gate.attended = True, True
            self._failures.pop(visit.gate, None)
        self._trainers.add(gate)
        followed.is_traced = gate.is_traced
        self._failures.pop(gate, None)
        self.runs.append(followed)
        return True

    def _finish(self, gate: Gate) -> None:
        followed = self._followed[gate]
        if self._read(gate, followed):
            del self._followed[gate]
            followed.frame, followed.around, followed.epochs = None, [], None  # frames keep the user's data alive
            gate.counting = False
        else:
            self._give_up(gate)

    def _give_up(self, gate: Gate) -> None:
        record = self._followed[gate].record
        self._drop(gate)
        if why := why_unread(record):
            self.unread[record.loop.place] = why
        elif gate in self._trainers and record.first:
            self.unread[record.loop.place] = "in some of its runs, no update could be read"
        self._failures[gate] += 1
        if self._failures[gate] >= TRIES * (2 if gate in self._trainers else 1):
            gate.attended = False
            self._visits = [visit for visit in self._visits if visit.gate is not gate]

    def _drop(self, gate: Gate) -> None:
        gate.counting, gate.due = False, math.inf
        if followed := self._followed.pop(gate, None):
            self._logs = [log for log in self._logs if not followed.current or log is not followed.current.writes]
            self.runs = [run for run in self.runs if run is not followed]
