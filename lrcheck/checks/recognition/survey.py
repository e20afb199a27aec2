"""Sort a file's routines into parts, other models' code and what cannot be judged."""

from lrcheck.checks.parts import KINDS
from lrcheck.checks.recognition import variants
from lrcheck.checks.recognition.companions import acquaint
from lrcheck.checks.recognition.file_functions import Functions
from lrcheck.checks.recognition.file_trainings import Trainings
from lrcheck.checks.recognition.inventory import Inventory, Survey


def survey(inventory: Inventory) -> Survey:
    """Training comes first, since one watched run shows how all its helpers are really called."""
    trainings = Trainings(inventory)
    functions = Functions(inventory, trainings)
    trainings.find_the_obvious()
    functions.find()
    trainings.find_the_rest()
    parts = inventory.survey.parts
    uncalled = [part for part in parts if part not in functions.callers]
    parts += variants.raised_functions(uncalled, frozenset(inventory.fixed))
    parts.sort(key=lambda part: (KINDS.index(part.kind), bool(part.variant), part.name not in inventory.named))
    acquaint(parts, functions.callers)
    for part in parts:
        inventory.survey.not_judged.pop(part.plan.routine.name, None)
    return inventory.survey
