"""The words that a diagnosis can end in."""

from enum import Enum, StrEnum, auto


class Verdict(StrEnum):
    CONVERGES = "converges"
    DIVERGES = "diverges"  # the optimum repels; the weights stay bounded
    CYCLES = "cycles"  # trapped, though the optimum is stable
    HOVERS = "hovers"  # the noise of small batches keeps it above the optimum
    BLOWS_UP = "blows_up"
    NO_OPTIMUM = "no_optimum"
    UNDECIDED = "undecided"


class StopVerdict(StrEnum):
    SOUND = "sound"
    FALSE_ALARM = "false_alarm"  # stopped at a rise that did no harm
    PREMATURE = "premature"  # converging, but stopped well short
    FALSE_CONVERGENCE = "false_convergence"  # the rule fired on a run that does not converge
    BUDGET_EXHAUSTED = "budget_exhausted"


class Grounds(Enum):
    """Why a verdict was given."""

    RIDGE_ON_EVERY_WEIGHT = auto()
    RIDGE_OVERSHOOTS = auto()
    SEPARATED = auto()
    OPTIMUM_UNKNOWN = auto()
    SYMMETRY = auto()
    REPELLED = auto()
    SAFE_STEP = auto()
    ALWAYS_NEARER = auto()
    TRAPPED = auto()
    ARRIVED = auto()
    CYCLE = auto()
    UNFINISHED = auto()
    ROUNDING = auto()
    NOISE = auto()
    REPELLED_ON_AVERAGE = auto()


# The verdict that each supports, and whether it is proved.
VERDICTS = {
    Grounds.RIDGE_ON_EVERY_WEIGHT: (Verdict.BLOWS_UP, True),
    Grounds.RIDGE_OVERSHOOTS: (Verdict.BLOWS_UP, False),
    Grounds.SEPARATED: (Verdict.NO_OPTIMUM, True),
    Grounds.OPTIMUM_UNKNOWN: (Verdict.UNDECIDED, False),
    Grounds.SYMMETRY: (Verdict.CONVERGES, False),
    Grounds.REPELLED: (Verdict.DIVERGES, True),
    Grounds.SAFE_STEP: (Verdict.CONVERGES, True),
    Grounds.ALWAYS_NEARER: (Verdict.CONVERGES, True),
    Grounds.TRAPPED: (Verdict.CONVERGES, True),
    Grounds.ARRIVED: (Verdict.CONVERGES, False),
    Grounds.CYCLE: (Verdict.CYCLES, False),
    Grounds.UNFINISHED: (Verdict.UNDECIDED, False),
    Grounds.ROUNDING: (Verdict.UNDECIDED, False),
    Grounds.NOISE: (Verdict.HOVERS, False),
    Grounds.REPELLED_ON_AVERAGE: (Verdict.DIVERGES, False),
}
