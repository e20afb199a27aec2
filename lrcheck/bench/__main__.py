"""Race lrcheck, its peers and your solvers to equal accuracy.

python -m lrcheck.bench                                   # the six problems of the headline
python -m lrcheck.bench 50000x30:heavy+rare:F --solver mine.py
python -m lrcheck.bench softmax:50000x30:plain:4 l1:50000x30:unscaled:0.05
"""

import argparse
import math
import time
from collections.abc import Mapping, Sequence
from itertools import groupby
from statistics import geometric_mean
from typing import TYPE_CHECKING

from lrcheck.bench import peers, timing
from lrcheck.bench.problems import HEADLINE, KINDS, Spec
from lrcheck.bench.race import ACCURACIES, OURS, Race
from lrcheck.results import InputError, listing, printable

if TYPE_CHECKING:
    from lrcheck.bench.entrants import Entrant

LARGE_CELLS = 1_000_000


def main(default: Sequence[str] = HEADLINE, accuracies: Sequence[float] = ACCURACIES) -> None:
    parser = argparse.ArgumentParser(
        "python -m lrcheck.bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("problems", nargs="*", default=default, help=f"kinds, joined by +: {', '.join(KINDS)}")
    parser.add_argument("--solver", action="append", default=[], metavar="FILE.py[:NAME]", help="this runs the file")
    parser.add_argument("--cpu", action="store_true", help="measure CPU time on one thread, not the wall clock")
    arguments = parser.parse_args()
    try:
        specs = {name: Spec.named(name) for name in arguments.problems}
        entrants = _entrants(arguments.solver)
        clock = time.process_time if arguments.cpu else time.perf_counter
        for _, names in groupby(specs, lambda name: (not specs[name].classes, not specs[name].l1_share)):
            _print_table({name: specs[name] for name in names}, entrants, accuracies, clock)
    except InputError as error:
        parser.exit(2, f"{printable(str(error))}\n")


def _entrants(files: list[str]) -> "dict[str, Entrant]":
    if not files:
        return {}
    from lrcheck.bench.files import entrants_in

    return {entrant.name: entrant for entrant in entrants_in(files)}


def _print_table(
    specs: Mapping[str, Spec], entrants: "Mapping[str, Entrant]", accuracies: Sequence[float], clock: timing.Clock
) -> None:
    """Milliseconds to the first accuracy, and for each accuracy the fastest peer's time over lrcheck's."""
    ratios: dict[str, list[float]] = {}
    labels = [f"at {accuracy:.0e}".replace("e-0", "e-") for accuracy in accuracies]
    for name in specs:
        race = Race(name)
        times = race.run(entrants, accuracies, clock)
        if not ratios:
            header = ["Problem", *times, *(f"Ratio {label}" for label in labels)]
            print(printable(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}"))
        rivals = [taken for solver, taken in times.items() if solver != OURS and solver not in entrants]
        ratios[name] = [min(theirs) / ours for ours, *theirs in zip(times[OURS], *rivals)]
        cells = [_cell(taken[0] * 1e3, 2 if taken[0] < 0.01 else 0) for taken in times.values()]
        print(f"| `{name}` | {' | '.join([*cells, *(_cell(ratio, 1) for ratio in ratios[name])])} |", flush=True)
    print("\nTimes are milliseconds. A dash means that it was not accurate enough, or too slow to wait for.")
    if absent := [name for name in peers.peers(**race.model) if name not in times]:
        print(f"Not installed, so left out: {listing(absent)}.")
    large = [ratios[name] for name, spec in specs.items() if spec.rows * spec.columns >= LARGE_CELLS]
    for which, rows in {"all": list(ratios.values()), f"{LARGE_CELLS:,} cells or more": large}.items():
        if means := [f"{_cell(geometric_mean(column), 1)} {label}" for column, label in zip(zip(*rows), labels)]:
            print(f"Geometric mean of the ratios, {which}: {listing(means)}.")
    print()


def _cell(value: float, decimals: int) -> str:
    return f"{value:,.{decimals}f}" if value < math.inf else "-"


if __name__ == "__main__":
    main()
