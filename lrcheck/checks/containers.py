"""The types in which X may come. Each is named as a container and a type of number, such as "csr_array float32"."""

from typing import Any

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.inputs import require_choice

USUAL = "array float64"
OTHERS = ("csr_array float64", "csc_array float64", "array float32", "fortran float64", "DataFrame float64")
_SPARSE = [
    f"{layout}_{kind}" for layout in ("csr", "csc", "coo", "bsr", "lil", "dok", "dia") for kind in ("array", "matrix")
]
_DENSE = {"array": "an array", "fortran": "a Fortran-ordered array", "DataFrame": "a DataFrame"}


def name_of(X: Any) -> str:
    """Of the type of a user's X."""
    kind = type(X).__name__
    if kind == "DataFrame" and hasattr(X, "iloc"):
        return f"DataFrame {'float32' if (X.dtypes == 'float32').all() else 'float64'}"
    if kind not in _SPARSE:
        X = np.asarray(X)
        kind = "fortran" if X.flags.f_contiguous and not X.flags.c_contiguous else "array"
    return f"{kind} {X.dtype.name if X.dtype.kind in 'fiu' else 'float64'}"


def converted(X: Array, name: str) -> Any:
    container, _, number = name.partition(" ")
    require_choice("container", container, [*_DENSE, *_SPARSE])
    values = X.astype(number, order="F" if container == "fortran" else "C")
    if container == "DataFrame":
        import pandas as pd

        # As after a shuffle: the index does not give the position.
        return pd.DataFrame(values, index=np.arange(len(X))[::-1], columns=[f"x{j}" for j in range(X.shape[1])])
    if container in _SPARSE:
        import scipy.sparse

        return getattr(scipy.sparse, container)(values)
    return values


def is_single(name: str) -> bool:
    return name.endswith(("float32", "float16"))


def in_words(name: str) -> str:
    container, _, number = name.partition(" ")
    return _DENSE.get(container, f"a sparse {container}") + ("" if number == "float64" else f" of {number}")
