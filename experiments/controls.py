"""What can be predicted without looking at the animals, on the same folds."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier

from mozzie.config.experiment import BACKGROUND, MAJORITY
from mozzie.datamodules.splits import Roles
from mozzie.experiments.predictions import answer_table
from mozzie.experiments.sources import Source
from mozzie.serving.card import TaskCard


def control_predictions(source: Source, folds: Mapping[int, Roles], seed: int) -> pd.DataFrame:
    features, level = source.backgrounds()
    models = {
        BACKGROUND: ExtraTreesClassifier(60, bootstrap=len(features) > 5000, max_leaf_nodes=1000, random_state=seed),
        MAJORITY: DummyClassifier(strategy="prior"),
    }
    tables = []
    for variant, model in models.items():
        for fold, roles in folds.items():
            test = roles == "test"
            for task, classes in source.samples.classes.items():
                labels = pd.Index(classes).get_indexer(pd.Index(source.rows[task]))
                known = np.isin(roles, ["train", "val"]) & (labels >= 0)
                if known.any():
                    model.fit(features[known], labels[known])
                    chances = np.zeros((test.sum(), len(classes)))
                    chances[:, model.classes_] = model.predict_proba(features[test])
                    table = answer_table(source.rows[test], [TaskCard(name=task, classes=tuple(classes))], [chances])
                    tables.append(table.assign(variant=variant, fold=fold, level=level, status="ok"))
    return pd.concat(tables, ignore_index=True)
