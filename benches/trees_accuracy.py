"""Held-out RMSE of Cubist over that of R's Cubist, on all real tables or those named."""

import sys

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import knotwork
from benches.harness import run_r
from benches.tables import DESIGN, FOLDS, Source, held_out, read, rmse

# Chosen after the design was settled.
FURTHER: list[Source] = [
    ("AER", "Affairs", "affairs", ()),
    ("AER", "DoctorVisits", "income", ()),
    ("AER", "Fatalities", "fatal1517", ("state", "fatal", "nfatal1517")),
    ("AER", "MurderRates", "rate", ()),
    ("AER", "PhDPublications", "articles", ()),
    ("AER", "USSeatBelts", "fatalities", ("state",)),
    ("carData", "SLID", "wages", ()),
    ("carData", "UN98", "lifeFemale", ("lifeMale",)),
    ("DAAG", "ais", "pcBfat", ("lbm",)),
    ("DAAG", "possum", "totlngth", ("case",)),
    ("Ecdat", "Cigar", "sales", ()),
    ("Ecdat", "Males", "wage", ("nr",)),
    ("Ecdat", "Produc", "unemp", ("state",)),
    (
        "ggplot2",
        "midwest",
        "percbelowpoverty",
        ("PID", "county", "percchildbelowpovert", "percadultpoverty"),
    ),
    ("ggplot2", "txhousing", "median", ("volume",)),
    ("lattice", "environmental", "ozone", ()),
    ("MASS", "Cars93", "Price", ("Min.Price", "Max.Price", "Model", "Make")),
    ("MASS", "gilgais", "e80", ()),
    ("mosaicData", "RailTrail", "volume", ()),
    ("openintro", "ncbirths", "weight", ("lowbirthweight",)),
    ("openintro", "starbucks", "calories", ("item",)),
    ("Stat2Data", "Diamonds", "PricePerCt", ("TotalPrice",)),
    ("wooldridge", "kielmc", "price", ("lprice", "rprice", "lrprice")),
    ("wooldridge", "meap01", "math4", ("read4",)),
    ("wooldridge", "mlb1", "salary", ("lsalary",)),
]
SIZES = [(1, 0), (20, 0), (20, 5)]
MEAN_LIMIT, WORST_LIMIT = 1.01, 1.15

PEER = """
suppressMessages(library(Cubist))
# Plain names and labels, which the peer's text interface cannot misread.
names(x) <- paste0("v", seq_along(x))
for (name in names(Filter(is.factor, x))) {
  levels(x[[name]]) <- paste0("L", seq_len(nlevels(x[[name]])))
}
y <- as.vector(y)
fold <- (seq_along(y) - 1) %% folds
predicted <- matrix(0, length(y), 3)
for (k in unique(fold)) {
  test <- fold == k
  one <- cubist(x[!test, ], y[!test])
  twenty <- cubist(x[!test, ], y[!test], committees = 20)
  predicted[test, ] <- cbind(
    predict(one, x[test, ]), predict(twenty, x[test, ]), predict(twenty, x[test, ], neighbors = 5))
}
answer(rmse = sqrt(colMeans((predicted - y)^2)))
"""


def predict(X: pd.DataFrame, y: pd.Series, new: pd.DataFrame) -> NDArray[np.float64]:
    model = knotwork.Cubist(100, n_committees=20, extrapolation=1.0).fit(X, y)
    return np.transpose([model.predict(new, *size) for size in SIZES])


def compare(sources: list[Source]) -> bool:
    """Print a table of ratios, and return whether they keep the limits."""
    print("\n| Table | 1 committee | 20 | 20 and 5 neighbours |\n|---|---|---|---|")
    ratios = []
    for source in sources:
        X, y = read(source)
        ours = np.array([rmse(column, y) for column in held_out(predict, X, y).T])
        ratios.append(ours / run_r(PEER, x=X, y=y.to_numpy(), folds=FOLDS)["rmse"])
        cells = (
            f"{error:.5g} ({ratio:.3f})" for error, ratio in zip(ours, ratios[-1], strict=True)
        )
        print(f"| {source[0]}/{source[1]} | {' | '.join(cells)} |", flush=True)
    means = np.exp(np.log(ratios).mean(axis=0))
    print(f"| Geometric mean | {' | '.join(f'{mean:.3f}' for mean in means)} |")
    return bool(means.max() <= MEAN_LIMIT and np.max(ratios) <= WORST_LIMIT)


if __name__ == "__main__":
    named = [source for source in DESIGN + FURTHER if source[1] in sys.argv[1:]]
    kept = [compare(sources) for sources in ([named] if named else [DESIGN, FURTHER])]
    sys.exit(not all(kept))
