"""What a caller may allow and require. This loads no scientific library, so the shell can ask it first."""

from collections.abc import Collection, Iterable

from lrcheck.checks.causes.words import CODES
from lrcheck.results import InputError

# Each word that `require` takes, and the kind of part that meets it.
REQUIRABLE = {
    "loss": "loss",
    "gradient": "grad",
    "grad": "grad",
    "hessian": "hess",
    "hess": "hess",
    "training": "training",
    "prediction": "predict",
}


def allowed_codes(allow: str | Iterable[str]) -> set[str]:
    return _chosen("code in allow", allow, [*CODES, "fragile"])


def required_parts(require: str | Iterable[str]) -> set[str]:
    return _chosen("part in require", require, REQUIRABLE)


def _chosen(name: str, given: str | Iterable[str], choices: Collection[str]) -> set[str]:
    chosen = [given] if isinstance(given, str) else list(given)
    for each in chosen:
        if each not in choices:
            raise InputError(f"Unknown {name} {each!r}; choose one of {', '.join(choices)}.")
    return set(chosen)
