"""What is wrong with the updates of a watched run. A cause is given only if the numbers bear it out."""

from weakref import WeakKeyDictionary

from lrcheck.checks.causes import right_formula, wrong_formula
from lrcheck.checks.causes.words import Cause
from lrcheck.checks.watches import Watch

# These say that a run is wrong without reproducing it.
VAGUE = (
    "sign.uphill",
    "wrong-link.variable",
    "wrong-residual.variable",
    "wrong-residual.direction",
    "broadcasting.grows",
    "unexplained.updates",
)

_known: WeakKeyDictionary[Watch, Cause | None] = WeakKeyDictionary()


def fault(watch: Watch) -> Cause | None:
    if watch not in _known:
        _known[watch] = right_formula.fault(watch, watch.rule) if watch.rule else wrong_formula.fault(watch)
    return _known[watch]
