"""What can be predicted without looking at the animals, on the same folds."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier

from mozzie.config.experiment import BACKGROUND, MAJORITY
from mozzie.datamodules.splits import Roles
from mozzie.experiments.datasets.labelled_set import LabelledSet
from mozzie.experiments.predictions import answer_table
from mozzie.scoring.outcomes import UNSEEN_SITE
from mozzie.serving.card import TaskCard


def control_predictions(dataset: LabelledSet, folds: Mapping[int, Roles], seed: int) -> pd.DataFrame:
    features, level = dataset.backgrounds()
    models = {
        BACKGROUND: ExtraTreesClassifier(60, bootstrap=len(features) > 5000, max_leaf_nodes=1000, random_state=seed),
        MAJORITY: DummyClassifier(strategy="prior"),
    }
    tables = []
    for variant, model in models.items():
        for fold, roles in folds.items():
            test, tasks, by_task = roles == "test", [], []
            for task, classes in dataset.samples.classes.items():
                labels = pd.Index(classes).get_indexer(pd.Index(dataset.rows[task]))
                known = np.isin(roles, ["train", "val"]) & (labels >= 0)
                if known.any():
                    model.fit(features[known], labels[known])
                    chances = np.zeros((test.sum(), len(classes)))
                    chances[:, model.classes_] = model.predict_proba(features[test])
                    tasks.append(TaskCard(name=task, classes=tuple(classes)))
                    by_task.append(chances)
            if tasks:
                table = answer_table(dataset.rows[test], tasks, by_task, status="ok")
                tables.append(table.assign(variant=variant, fold=fold, level=UNSEEN_SITE if fold < 0 else level))
    return pd.concat(tables, ignore_index=True)
