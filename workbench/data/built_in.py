"""Public data sets that come with scikit-learn and statsmodels, so nothing is downloaded.

The ranges below are typical values, not extremes: about the 5th to 95th percentile of these public
tables. A range that one outlier has stretched squeezes all other rows together, under the noise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from workbench.arrays.arguments import check_choice, check_count
from workbench.data.schema import Schema


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table, the schema that encodes it, and whom to credit for it."""

    frame: pd.DataFrame
    schema: Schema
    credit: str

    def __repr__(self) -> str:
        rows, columns = self.frame.shape
        return f"Dataset({rows:,} rows, {columns} columns, target {self.schema.target!r})"


def names() -> list[str]:
    """The names that `load` accepts.

    >>> names()
    ['health', 'cancer', 'digits', 'wine', 'engel', 'blobs']
    """
    return [*_TABLES, "blobs"]


def load(name: str, *, n: int | None = None, rng: int | np.random.Generator | None = 0) -> Dataset:
    """A fresh copy of a built-in data set. Only "blobs" is generated: ``n`` rows, 2,000 by default.

    >>> load("health")
    Dataset(20,190 rows, 9 columns, target 'more_than_one_visit')
    """
    check_choice("name", name, names())
    if name == "blobs":
        return _blobs(2000 if n is None else check_count("n", n), np.random.default_rng(rng))
    if n is not None:
        raise ValueError(f"Only 'blobs' takes n. For fewer rows of {name!r}, use .frame.sample(n).")
    return _TABLES[name]()


@cache
def _source(name: str) -> Any:
    """Both libraries take a second to import, so only the one that is needed is loaded."""
    if name in ("randhie", "engel"):
        import statsmodels.datasets

        return getattr(statsmodels.datasets, name).load_pandas().data
    import sklearn.datasets

    return getattr(sklearn.datasets, f"load_{name}")(as_frame=True)


def _health() -> Dataset:
    raw = _source("randhie")
    ratings = ["good", "fair", "poor"]
    frame = pd.DataFrame(
        {
            "visits": raw.mdvis,
            "log_coinsurance": raw.lncoins,
            "individual_deductible": raw.idp,
            "log_incentive": raw.lpi,
            "log_spending_cap": raw.fmde,
            "physical_limitation": raw.physlm,
            "chronic_diseases": raw.disea,
            "self_rated_health": np.select(
                [raw.hlthg == 1, raw.hlthf == 1, raw.hlthp == 1], ratings, "excellent"
            ),
            "more_than_one_visit": np.where(raw.mdvis > 1, "yes", "no"),
        }
    )
    schema = Schema(
        target="more_than_one_visit",
        classes=["no", "yes"],
        numbers={
            "log_coinsurance": (0, 4.6),
            "individual_deductible": (0, 1),
            "log_incentive": (0, 7),
            "log_spending_cap": (0, 8.3),
            "physical_limitation": (0, 1),
            "chronic_diseases": (0, 24),
        },
        categories={"self_rated_health": ["excellent", *ratings]},
    )
    credit = (
        "RAND Health Insurance Experiment, public domain, through statsmodels. "
        "A row is one person in one year, so ε protects a year, not a person."
    )
    return Dataset(frame, schema, credit)


def _engel() -> Dataset:
    raw = _source("engel")
    mostly = np.where(raw.foodexp > raw.income * 2 / 3, "yes", "no")
    frame = pd.DataFrame({"income": raw.income, "food": raw.foodexp, "two_thirds_on_food": mostly})
    schema = Schema(
        target="two_thirds_on_food", classes=["no", "yes"], numbers={"income": (450, 1900)}
    )
    credit = (
        "Engel's Belgian household budgets, as in Koenker and Bassett (1982), public domain, "
        "through statsmodels."
    )
    return Dataset(frame, schema, credit)


def _from_sklearn(name: str, target: str, numbers: dict[str, Any], makers: str) -> Dataset:
    bunch = _source(name)
    classes = np.asarray(bunch.target_names)
    frame = bunch.data.assign(**{target: classes[bunch.target]}).copy()
    schema = Schema(target=target, classes=sorted(classes.tolist()), numbers=numbers)
    return Dataset(
        frame, schema, f"{makers}, UCI Machine Learning Repository, through scikit-learn."
    )


def _cancer() -> Dataset:
    # For each measurement of the cell nuclei: its mean, its standard error and its worst value.
    ranges: dict[str, Any] = {
        "radius": [(9.5, 21), (0.16, 0.96), (11, 26)],
        "texture": [(13, 27), (0.54, 2.2), (17, 36)],
        "perimeter": [(60, 140), (1.1, 7), (68, 170)],
        "area": [(280, 1300), (11, 120), (330, 2000)],
        "smoothness": [(0.075, 0.12), (0.0037, 0.013), (0.096, 0.17)],
        "compactness": [(0.041, 0.21), (0.0079, 0.061), (0.071, 0.56)],
        "concavity": [(0.005, 0.24), (0.0033, 0.079), (0.018, 0.68)],
        "concave points": [(0.0056, 0.13), (0.0038, 0.023), (0.024, 0.24)],
        "symmetry": [(0.14, 0.23), (0.012, 0.035), (0.21, 0.41)],
        "fractal dimension": [(0.054, 0.076), (0.0015, 0.008), (0.063, 0.12)],
    }
    numbers = {
        pattern.format(measurement): limits[k]
        for k, pattern in enumerate(["mean {}", "{} error", "worst {}"])
        for measurement, limits in ranges.items()
    }
    makers = "Wisconsin diagnostic breast cancer data by Wolberg, Street and Mangasarian"
    return _from_sklearn("breast_cancer", "diagnosis", numbers, makers)


def _digits() -> Dataset:
    numbers = {f"pixel_{row}_{column}": (0, 16) for row in range(8) for column in range(8)}
    return _from_sklearn("digits", "digit", numbers, "Handwritten digits by Alpaydin and Kaynak")


def _wine() -> Dataset:
    numbers = {
        "alcohol": (11.7, 14.2),
        "malic_acid": (1.1, 4.5),
        "ash": (1.9, 2.7),
        "alcalinity_of_ash": (15, 25),
        "magnesium": (81, 120),
        "total_phenols": (1.4, 3.3),
        "flavanoids": (0.55, 3.5),
        "nonflavanoid_phenols": (0.19, 0.6),
        "proanthocyanins": (0.73, 2.7),
        "color_intensity": (2.1, 9.6),
        "hue": (0.57, 1.3),
        "od280/od315_of_diluted_wines": (1.5, 3.6),
        "proline": (350, 1300),
    }
    return _from_sklearn("wine", "cultivar", numbers, "Wine analyses by Forina and others")


def _blobs(n: int, rng: np.random.Generator) -> Dataset:
    side = np.arange(n) % 2
    points = rng.normal(size=(n, 2)) + np.outer(2 * side - 1, [1.0, 0.6])
    frame = pd.DataFrame(points, columns=["x1", "x2"]).assign(
        blob=np.array(["left", "right"])[side]
    )
    schema = Schema(
        target="blob", classes=["left", "right"], numbers={"x1": (-3, 3), "x2": (-3, 3)}
    )
    return Dataset(frame, schema, "Two generated Gaussian clouds.")


_TABLES: dict[str, Callable[[], Dataset]] = {
    "health": _health,
    "cancer": _cancer,
    "digits": _digits,
    "wine": _wine,
    "engel": _engel,
}
