"""The words that a diagnosis can end in."""

from enum import StrEnum


class Verdict(StrEnum):
    CONVERGES = "converges"
    DIVERGES = "diverges"  # the optimum repels; the weights stay bounded
    CYCLES = "cycles"  # trapped, though the optimum is stable
    BLOWS_UP = "blows_up"
    NO_OPTIMUM = "no_optimum"
    UNDECIDED = "undecided"


class StopVerdict(StrEnum):
    SOUND = "sound"
    FALSE_ALARM = "false_alarm"  # stopped at a rise that did no harm
    PREMATURE = "premature"  # converging, but stopped well short
    FALSE_CONVERGENCE = "false_convergence"  # the rule fired on a run that does not converge
    BUDGET_EXHAUSTED = "budget_exhausted"
