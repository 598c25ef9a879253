"""Stratified, grouped folds. Pure and seeded; no torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.errors import InputError

# One of "train", "val", "test" or "" (not used) for each row.
type Roles = NDArray[np.str_]
ROLES = ("train", "val", "test")


class LeakError(ValueError):
    """A group has rows on both sides of a split."""


def require_disjoint(groups: pd.Series, roles: Roles) -> None:
    pairs = pd.DataFrame({"group": groups.to_numpy(), "role": roles})[roles != ""].drop_duplicates()
    shared = pairs.loc[pairs["group"].duplicated(), "group"]
    if len(shared):
        raise LeakError(f"The group '{shared.iloc[0]}' is in more than one of train, val and test.")


def make_folds(
    groups: pd.Series,
    strata: pd.Series,
    folds: int,
    validation_share: float,
    seed: int,
    never_test: NDArray[np.bool_] | None = None,
) -> list[Roles]:
    """Each group is tested in one fold, and validates or trains in the others.

    Groups with a `never_test` row only train and validate; if few others remain, there are fewer folds.
    """
    codes, sizes, leading = _describe(groups, strata)
    if len(sizes) < max(folds, 4 if folds == 2 else 3):
        raise InputError(
            f"There are {len(sizes)} groups, too few for {folds} folds that each train, validate and test. "
            "Pass a lower --set folds=N (3 groups allow folds=3), or a finer --set group_by=COLUMN."
        )
    testable = np.ones(len(sizes), bool)
    if never_test is not None:
        testable[codes[never_test]] = False
    if not testable.any():
        raise InputError("The search that chose these settings saw every group, so none is left to test on.")
    folds = min(folds, int(testable.sum()))
    rng = np.random.default_rng(seed)
    tested_in = _deal(np.flatnonzero(testable), sizes, leading, folds, rng)
    return [_roles(tested_in == fold, leading, validation_share, rng)[codes] for fold in range(folds)]


def make_site_folds(
    groups: pd.Series,
    strata: pd.Series,
    sites: pd.Series,
    most: int,
    validation_share: float,
    seed: int,
    never_test: NDArray[np.bool_],
) -> list[Roles]:
    """Each site is tested by a fit that has nothing from it. With more than `most` sites, they share the fits."""
    codes, _, leading = _describe(groups, strata)
    sizes = sites[sites != ""].value_counts().sort_index()
    if len(sizes) < 2 or not most:
        return []
    rng, parts = np.random.default_rng(seed), min(max(2, most), len(sizes))
    part_of_site = _deal(np.arange(len(sizes)), np.asarray(sizes, np.intp), np.zeros(len(sizes), np.intp), parts, rng)
    folds = []
    for part in range(min(most, parts)):
        left_out = sites.isin(sizes.index[part_of_site == part]).to_numpy()
        touched = np.bincount(codes, left_out) > 0
        tested = left_out & ~(np.bincount(codes, never_test) > 0)[codes]
        if tested.any() and strata[~touched[codes] & (strata != "")].nunique() > 1:
            roles = _roles(touched, leading, validation_share, rng)[codes]
            # A group that lies at two sites is not learnt from, and is tested only where it is new.
            folds.append(np.where((roles == "test") & ~tested, "", roles))
    return folds


def make_holdout(groups: pd.Series, strata: pd.Series, validation_share: float, seed: int) -> Roles:
    """Train and validation only, for a final fit."""
    codes, sizes, leading = _describe(groups, strata)
    return _roles(np.zeros(len(sizes), bool), leading, validation_share, np.random.default_rng(seed))[codes]


def splits_table(rows: pd.DataFrame, folds: Sequence[Roles]) -> pd.DataFrame:
    parts = [rows[["file", "group"]].assign(fold=fold, role=roles)[roles != ""] for fold, roles in enumerate(folds)]
    table: pd.DataFrame = pd.concat(parts, ignore_index=True).drop_duplicates()
    return table


def folds_from_table(rows: pd.DataFrame, table: pd.DataFrame, source: str) -> list[Roles]:
    """The folds that a `splits.csv` gives these rows."""
    if not {"file", "fold", "role"} <= set(table.columns) or not table["role"].isin(ROLES).all():
        raise InputError(f"{source} needs the columns file, fold and role (train, val or test).")
    folds = []
    for fold, part in table.groupby("fold", sort=False):
        roles = rows["file"].map(dict(zip(part["file"], part["role"], strict=True)))
        if roles.isna().any():
            raise InputError(f"{source} gives '{rows['file'][roles.isna()].iloc[0]}' no role in fold {fold}.")
        if roles.nunique() < len(ROLES):
            raise InputError(f"{source}: fold {fold} lacks train, val or test rows.")
        folds.append(roles.to_numpy(dtype="U5"))
        try:
            require_disjoint(rows["group"], folds[-1])
        except LeakError as error:
            raise InputError(f"{source}, fold {fold}: {error}") from error
    return folds


def _describe(groups: pd.Series, strata: pd.Series) -> tuple[NDArray[np.intp], NDArray[Any], NDArray[Any]]:
    """Each row's group number, and each group's size and commonest stratum. The order of rows does not matter."""
    codes, kinds = pd.factorize(groups, sort=True)[0], pd.factorize(strata, sort=True)[0]
    pairs, counts = np.unique(codes * (kinds.max() + 1) + kinds, return_counts=True)
    group, kind = np.divmod(pairs[np.argsort(counts, kind="stable")], kinds.max() + 1)
    leading = pd.Series(kind).groupby(group).last().to_numpy(np.intp)
    return codes, np.bincount(codes), leading


def _deal(
    groups: NDArray[np.intp], sizes: NDArray[np.intp], leading: NDArray[np.intp], folds: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Largest first, each group goes to the fold with the least of its stratum, then the least in all.

    An empty fold always wins that comparison, so none stays empty.
    """
    shuffled = rng.permutation(groups)
    in_stratum = [[0] * folds for _ in range(leading.max() + 1)]
    in_all = [0] * folds
    tested_in = np.full(len(sizes), -1)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")].tolist():
        load, size = in_stratum[leading[group]], int(sizes[group])
        fold = tested_in[group] = min(zip(load, in_all, range(folds), strict=True))[2]
        load[fold] += size
        in_all[fold] += size
    return tested_in


def _roles(test: NDArray[np.bool_], leading: NDArray[np.intp], share: float, rng: np.random.Generator) -> Roles:
    """Per group. A stratum's only group trains, so that no class is lost to validation."""
    roles = np.where(test, "test", "train")
    pool = rng.permutation(np.flatnonzero(~test))
    if len(pool) < 2:
        raise InputError("A fold has fewer than two groups to train and validate on. Raise folds, or add groups.")
    for stratum in np.unique(leading[pool]):
        members = pool[leading[pool] == stratum]
        if len(members) > 1:
            roles[members[: max(1, round(share * len(members)))]] = "val"
    if "val" not in roles:
        roles[pool[0]] = "val"
    return roles
