"""Which movement statistics differ between classes."""

import numpy as np
import pandas as pd
from scipy.stats import kruskal, mannwhitneyu

from mozzie.scoring.resampling import Groups, holm


def group_means(kinematics: pd.DataFrame) -> pd.DataFrame:
    """From a row per video to a row per group and label, indexed by those two."""
    labelled = kinematics[kinematics["label"].fillna("") != ""].drop(columns="file")
    return labelled.replace([np.inf, -np.inf], np.nan).groupby(["group", "label"]).mean(numeric_only=True)


def differences(means: pd.DataFrame) -> pd.Series:
    """A rank test's p-value per column of `group_means`, corrected for their number; NaN where none is possible."""
    return pd.Series(holm(np.array([_p_value(means[name].dropna()) for name in means])), means.columns)


def _p_value(means: pd.Series) -> float:
    groups, labels = (means.index.get_level_values(level).to_numpy() for level in ("group", "label"))
    classes = [labels == name for name in np.unique(labels)]
    if len(classes) < 2:
        return np.nan
    if means.nunique() == 1:
        return 1.0
    if len(set(groups)) == len(groups):
        test = mannwhitneyu if len(classes) == 2 else kruskal
        return float(test(*(means[chosen] for chosen in classes)).pvalue)
    # A group that holds several classes has rows that are not independent, so each group gives one piece of evidence.
    ranks = means.rank().to_numpy() - (len(means) + 1) / 2
    tests = [Groups(groups).sign_test(ranks * (chosen - chosen.mean()), two_sided=True) for chosen in classes]
    return min(1.0, min(tests) * (len(classes) if len(classes) > 2 else 1))
