"""The verdict on the mathematics, and on whether the parts that were required are there."""

from collections.abc import Iterable, Sequence

from lrcheck.checks.causes.words import cause
from lrcheck.checks.parts import SOLVERS, Part, Solver
from lrcheck.checks.properties.loops import records_a_loss
from lrcheck.checks.properties.property import Check
from lrcheck.checks.recognition.inventory import Survey
from lrcheck.checks.report import Finding
from lrcheck.checks.standards import REQUIRABLE

_PROOFS = (
    "is_logistic",
    "follows_the_gradient",
    "is_optimal",
    "ends_near_the_optimum",
)  # passing one shows that a part is right
_OTHER_AIMS = ("unexpected-convention", "other-loss")
_BESIDE_THE_MATHEMATICS = ("unexpected-convention", "missing-part")


def is_sound(parts: list[Part], passed: list[Check], findings: Sequence[Finding], survey: Survey | None) -> bool | None:
    if any(each.severity == "wrong" and each.code not in _BESIDE_THE_MATHEMATICS for each in findings):
        return False
    right = {check.part for check in passed if check.property.name in _PROOFS}
    # Code that rightly minimises another objective than the expected one is right all the same.
    right |= {part for part in parts for each in findings if each.code in _OTHER_AIMS and part.kind in each.parts}
    if any(isinstance(part, Solver) and part.declared and not part.beside and part not in right for part in parts):
        return None
    if survey and survey.unread:
        # Right helpers speak for a loop that could not be called, but not for one that was seen to do something else.
        kinds = SOLVERS if any(each.is_strange for each in survey.unread) else (*SOLVERS, "grad", "update")
        right = {part for part in right if part.kind in kinds}
    return True if right else None


def missing_parts(
    required: Iterable[str], parts: list[Part], passed: list[Check], allowed: bool, file: str | None
) -> list[Finding]:
    present = {"training" if isinstance(part, Solver) else part.kind for part in parts}
    present |= {"loss" for part in parts if isinstance(part, Solver) and records_a_loss(part)}
    present |= {"predict" for check in passed if check.property.name == "predicts_from_its_weights"}
    causes = {
        name: cause("missing-part.required", part=name) for name in sorted(required) if REQUIRABLE[name] not in present
    }
    return [
        Finding(
            why.code, why.severity, (name,), "require", f"The code {why.says}.", why.fix, allowed=allowed, file=file
        )
        for name, why in causes.items()
    ]
