"""Every property, in the order in which it is tried: causes come before their consequences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from lrcheck.checks import families
from lrcheck.checks.families import CaseFamily
from lrcheck.checks.parts import Derivative, Part, Predictor, Solver
from lrcheck.checks.probes import MORE_ROWS, training_probe
from lrcheck.checks.properties import for_functions, for_solvers, wiring
from lrcheck.checks.properties.property import Check, Property
from lrcheck.checks.trial import Trial


def catalogue(trial: Trial, harsh: bool, own_data: CaseFamily | None) -> list[Check]:
    suffixes = _suffixes(trial.parts)
    pairs = _in_order(trial, harsh, own_data)
    return [Check(f"{part.kind}_{each.name}{suffixes[part]}", part, each) for part, each in pairs]


def _in_order(trial: Trial, harsh: bool, own_data: CaseFamily | None) -> Iterator[tuple[Part, Property]]:
    for part in trial.parts:
        if not (part.declared or part.variant) and wiring.doubles(part):
            probe = families.only(training_probe(MORE_ROWS, None))
            yield part, Property("uses_its_arguments", wiring.uses_its_arguments, wiring.why_it_does_not, probe)
    functions = [part for part in trial.parts if isinstance(part, Derivative)]
    for part in functions:
        yield from ((part, each) for each in for_functions.alone(part, own_data))
    for stage in (for_functions.together, for_functions.second_opinions, for_functions.on_other_input):
        yield from ((part, each) for part in functions for each in stage(part))
    for part in trial.parts:
        if isinstance(part, Solver):
            yield from ((part, each) for each in for_solvers.properties(trial, part, harsh, own_data))
        elif isinstance(part, Predictor):
            yield part, for_solvers.predicting(families.ORDINARY.without_search())


def _suffixes(parts: list[Part]) -> dict[Part, str]:
    """The first part of a kind gives its properties their plain names, and the others add their own."""
    seen: Counter[tuple[str, str]] = Counter()
    suffixes = {}
    for part in parts:
        is_first = all(kind != part.kind for kind, _ in seen)
        seen[part.kind, part.label] += 1
        count = seen[part.kind, part.label]
        suffixes[part] = "" if is_first else f"[{part.label}]" if count == 1 else f"[{part.label} {count}]"
    return suffixes
