"""What a name suggests. A name only orders the guesses and shows intent; values decide."""

import re
from enum import StrEnum


class Role(StrEnum):
    X = "X"
    Y = "y"
    W = "w"
    B = "b"
    P = "p"  # the probabilities
    Z = "z"  # the logits
    TABLE = "table"  # X with the labels as one more column
    PAIRS = "pairs"  # a list of (row, label)
    FEATURE = "feature"  # one column of X
    ROWS = "rows"
    WIDTH = "width"
    STEP = "step"
    BUDGET = "budget"
    STRENGTH = "strength"
    TOLERANCE = "tolerance"
    THRESHOLD = "threshold"
    BATCH = "batch"
    MOMENTUM = "momentum"
    CLASSES = "classes"
    FLAG = "flag"
    PATH = "path"
    CONSTANT = "constant"


DATA = (Role.X, Role.Y, Role.W, Role.B, Role.P, Role.Z, Role.TABLE, Role.PAIRS, Role.FEATURE)

# The first pattern that matches the whole name decides. Its words are in lower case, joined by single spaces.
_PATTERNS: list[tuple[str, tuple[Role, ...]]] = [
    (r"(is|use|do|show|print|plot|display|with) .*|verbose|debug|plot|log", (Role.FLAG,)),
    (r"(sample|class|pos|row|freq)s? weights?", (Role.CONSTANT,)),
    (r"(save|out|output|log|model|result|checkpoint)s? ?(dir|path|folder|file|name)\w*", (Role.PATH,)),
    (r"(lr|sum|prev|m|v|s|ada|grads?) (w|b)|(w|b) (lr|sum|prev|ada|grads?)", (Role.CONSTANT,)),  # an optimiser's state
    (r"(mini ?)?batch( ?size)?|bs|size batch", (Role.BATCH,)),
    (r"(n|num|number|no|nb)( of)? ?(class|label)(e?s)?", (Role.CLASSES,)),
    (r"(n|num|number|no|nb|m)( of)? ?(sample|example|row|obs|point|instance|data|train)\w*", (Role.ROWS,)),
    (
        r"(n|num|number|no|nb)( of)? ?(feat|dim|col|param|input|var|attr)\w*( \w+)?|(in ?|input )?dim\w*|d",
        (Role.WIDTH,),
    ),
    (r"(feature|input)s? (size|num|count|dim)", (Role.WIDTH,)),
    (r".*(iter|epoch|epoc|itr|cycle|passes|loops|rounds).*|(n|num|max) ?(steps?|its?)|steps|its?", (Role.BUDGET,)),
    (r".*(lam(b|d)?d?a|lmb?d).*|(lam|lamb|lm|l1|l2|reg|regul\w*|ridge|penalty)\d*( .*)?", (Role.STRENGTH,)),
    (r"weight decay|.* (reg|l2|l1|penalty)", (Role.STRENGTH,)),
    (r".*(learn\w* ?rate|step ?size).*|(init\w* )?(lr|l rate|lrate|rate|step|alpha|eta|gamma|learning)", (Role.STEP,)),
    (r"tol\w*( .*)?|eps\w*|precision|min delta|.* tol\w*", (Role.TOLERANCE,)),
    (r"thresh\w*|cutoff|.* threshold", (Role.THRESHOLD,)),
    (r"momentum", (Role.MOMENTUM,)),
    (r"m", (Role.ROWS, Role.W)),
    (r"n", (Role.ROWS, Role.WIDTH)),
    (r"a", (Role.P, Role.STEP, Role.X)),
    (r".*(pred|prob|hat\b|hypoth|activation|estimat).*|p|h|hx|yp|y head|y cap", (Role.P, Role.Z)),
    (r"z|logits?|scores?", (Role.Z, Role.P)),
]
# These are matched once the words that say nothing, such as "train", are gone.
_DATA_PATTERNS: list[tuple[str, tuple[Role, ...]]] = [
    (r"x", (Role.X, Role.W)),  # in SciPy's f(x, A, y), x holds the weights
    (r"xs|tx|xb|xx|features?|feats?|inputs?|design|samples|examples|instances|phi|attributes", (Role.X,)),
    (r"y|outputs?", (Role.Y, Role.P)),
    (r"ys|t|yy|(class )?labels?|targets?|actuals?|outcomes?|responses?|classes", (Role.Y,)),
    (r"(w|ws|wb|wts?|weights?|thetas?|betas?|coef\w*|params?|parameters|start)", (Role.W,)),
    (r"(w|theta|beta|x) ?0", (Role.W, Role.B)),
    (r"b", (Role.B, Role.W)),
    (r"bias(es)?|intercept|b ?0", (Role.B,)),
    (r"x ?\d+", (Role.FEATURE,)),
    (r"|df|dataset|rows", (Role.X, Role.TABLE, Role.PAIRS)),
    (r"x.+|.+ (x|features?|inputs?)", (Role.X,)),
    (r"y.+|.+ (y|labels?|targets?|outputs?)", (Role.Y,)),
    (r".+ (w|weights?|thetas?|coef\w*)", (Role.W,)),
]
_EMPTY_WORDS = re.compile(
    r"\b(train(ing)?|tr|test(ing)?|te|val(id(ation)?)?|dev|batch|in|ini|init(ial)?|mat(rix)?|arr(ay)?|vec(tor)?|"
    r"set|data|list|true|real|orig|scaled|norm|current|old|self|values?)\b"
)
_INTENTS = {
    "hess": r"hess",
    "grad": r"grad|deriv|jac|\bd ?(j|l|w|cost|loss)\b",
    "loss": r"loss|cost|likel|entropy|objective|\b(j|nll|bce)\b",
    "predict": r"predict|classif|prob|hypoth|decision",
    "fit": r"\bfit|train|descent|ascent|optimi[sz]|newton|irls|\bs?gd\b|solve|learn|regression",
}
_OTHER_MODELS = re.compile(
    r"least sq|\b(mse|mae|rmse|ls)\b|squared|svm|hinge|percep|bayes|gauss|neural|poisson|focal|"
    r"numeric|approx|check|accura|\btest|plot"
)


def words(name: str) -> str:
    """`nIters`, `n_iters` and `N_ITERS` are all "n iters"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("_", " ").replace(".", " ")
    return " ".join(spaced.lower().split())


def roles_for(name: str) -> tuple[Role, ...]:
    """The likeliest first, and none if the name tells nothing."""
    text = words(name)
    for pattern, roles in _PATTERNS:
        if re.fullmatch(pattern, text):
            return roles
    bare = " ".join(_EMPTY_WORDS.sub("", text).split())
    if not bare and not re.search(r"data|train|test|mat", text):
        return ()
    for pattern, roles in _DATA_PATTERNS:
        if re.fullmatch(pattern, bare):
            return roles
    return ()


def intent(name: str) -> str | None:
    """The part of a logistic regression that a function of this name sets out to be."""
    text = words(name)
    if re.search(r"descent|ascent|desc\b", text):
        return "fit"
    return next((part for part, pattern in _INTENTS.items() if re.search(pattern, text)), None)


def only_reports(name: str) -> bool:
    """Whether the name is that of code around the model, such as a plot or a score."""
    is_around = re.search(
        r"plot|draw|show|visuali|accura|confusion|\b(acc|roc|auc|f1|load|read|save|split)\b", words(name)
    )
    return bool(is_around) and intent(name) is None


def names_softmax(name: str) -> bool:
    return bool(re.search(r"soft ?max|multinom", words(name)))


def names_another_model(name: str, is_softmax: bool = False) -> bool:
    text = words(name)
    if names_softmax(name):
        return not is_softmax or bool(_OTHER_MODELS.search(text))
    return bool(_OTHER_MODELS.search(text)) or ("linear" in text and "logis" not in text)
