"""The tolerance that stopped a run short, and the value that would not."""

from __future__ import annotations

import math
from itertools import product

import numpy as np

from lrcheck.diagnosis.outcome import SOUND_ERROR, Outcome
from lrcheck.diagnosis.wording import roughly
from lrcheck.model.arrays import Array
from lrcheck.results import counted
from lrcheck.runs import terms
from lrcheck.runs.observed import Observed
from lrcheck.usercode.roles import Role, roles_for

MATCH = 1.2  # the ratio within which a reading at the stop is taken for the tolerance


def tighter_tolerance(seen: Observed, outcome: Outcome) -> str:
    """Advice for a premature stop; empty unless a number of the code is seen to be the tolerance on some reading."""
    needed = outcome.left_to_its_tolerance().updates_to_come_near
    if needed is None or outcome.weights is None or (near := outcome.orbit.weights_at(needed)) is None:
        return ""
    source = seen.left_at.source if seen.left_at else ""
    variables = sorted(terms.scalars(seen.reading.record).items(), key=lambda pair: pair[0] not in source)
    tolerances = [
        (f"{name} from {value:g}", value)
        for name, value in variables
        if Role.TOLERANCE in roles_for(terms.last_word(name)) or terms.is_named_in(name, source)
    ]
    written = [value for value in seen.reading.record.loop.code.co_consts if isinstance(value, float)]
    tolerances += [(f"the tolerance {value:g}", value) for value in written]
    readings = list(zip(_readings(outcome, outcome.weights), _readings(outcome, near)))
    for (words, value), (now, then) in product(tolerances, readings):
        if now / MATCH < value < now * MATCH and 0 < then < now:
            unit = 10.0 ** math.floor(math.log10(then))
            return (
                f"Lower {words} to {math.floor(then / unit) * unit:.1g}, for step {outcome.plan.shown_step:g} to come "
                f"within {SOUND_ERROR:.0%}: about {counted(roughly(needed), 'update')}."
            )
    return ""


def _readings(outcome: Outcome, w: Array) -> list[float]:
    """What stopping rules look at: the change in the loss, the gradient and the move, summed or averaged."""
    objective, descent = outcome.plan.land.objective, outcome.plan.descent
    downhill = objective.downhill(w)
    step, rows = descent.step / (1 - descent.momentum), objective.total_weight
    change = step * float(downhill @ downhill)
    norms = [float(np.linalg.norm(downhill, order)) for order in (2, np.inf, 1)]
    return [change, change / rows, *(norm * factor for norm in norms for factor in (1, 1 / rows, step))]
