"""Two problems from Fisher's iris data, as scikit-learn ships them."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from lrcheck.model.arrays import Array

IRIS_FEATURES = ("sepal_length", "sepal_width", "petal_length", "petal_width")
IRIS_SPECIES = ("setosa", "versicolor", "virginica")


def iris(standardize: bool = False) -> tuple[Array, Array]:
    """Virginica (1) against the other two species."""
    X, species = iris_table()
    return standardized(X) if standardize else X, 1.0 * (species == "virginica")


def iris2(standardize: bool = False) -> tuple[Array, Array]:
    """Versicolor (1) against virginica."""
    X, species = (values[50:] for values in iris_table())
    return standardized(X) if standardize else X, 1.0 * (species == "versicolor")


def iris_table() -> tuple[Array, Array]:
    # Reading the file directly spares the shell a second of importing scikit-learn.
    package = find_spec("sklearn")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("The iris data come with scikit-learn. Install lrcheck with its dependencies.")
    cells = np.loadtxt(Path(package.origin).parent / "datasets/data/iris.csv", delimiter=",", skiprows=1)
    return cells[:, :4], np.array(IRIS_SPECIES)[cells[:, 4].astype(int)]


def standardized(X: Array, centre: bool = True) -> Array:
    """Each column with mean 0 and standard deviation 1. A constant column is left as it is."""
    varies = np.ptp(X, axis=0) > 0
    shifted = X - np.where(varies & centre, X.mean(0), 0.0)
    scaled: Array = shifted / np.where(varies, np.sqrt(np.square(shifted).mean(0)), 1.0)
    return scaled
