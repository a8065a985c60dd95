"""Random folds of the rows."""

import numpy as np

from cibench import Array, Skip


def split_rows(n: int, folds: int, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """For each fold, the rows to train on and the rows held out, both in random order."""
    if n < 2 * folds:
        raise Skip(f"Too few rows: {folds} folds need at least {2 * folds}, and got {n}.")
    parts = np.array_split(rng.permutation(n), folds)
    return [(np.concatenate(parts[:i] + parts[i + 1 :]), part) for i, part in enumerate(parts)]
