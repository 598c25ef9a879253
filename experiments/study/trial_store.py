"""The Optuna study. One process asks and tells, so a restart can take over its unfinished trials."""

from collections.abc import Mapping
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial, Trial, TrialState
from sqlalchemy.exc import ArgumentError, DatabaseError

from mozzie.errors import InputError
from mozzie.files import is_disk_full

type Parameters = Mapping[str, str]


class TrialStore:
    def __init__(self, url: str, name: str, objectives: Mapping[str, Any]) -> None:
        """`objectives` has each one's direction by its name."""
        try:
            self._storage = optuna.storages.RDBStorage(url)
        except (DatabaseError, ArgumentError, ImportError, ValueError) as error:
            if is_disk_full(error):
                raise
            raise InputError(f"Optuna cannot open {url}: {str(error).splitlines()[0]}") from error
        self._name, self._objectives = name, objectives
        self.study = self._open()
        # A kill can fall between queueing a trial and starting it.
        for _ in self.trials(TrialState.WAITING):
            self.study.ask()

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=states or None)

    def reopen(self, unfinished: FrozenTrial) -> Trial:
        study_id = self._storage.get_study_id_from_name(self._name)
        return Trial(self.study, self._storage.get_trial_id_from_study_id_trial_number(study_id, unfinished.number))

    def _open(self) -> optuna.Study:
        directions = list(self._objectives.values())
        study = optuna.create_study(
            storage=self._storage, study_name=self._name, directions=directions, load_if_exists=True
        )
        study.set_metric_names(list(self._objectives))
        return study


class VariantTrials(TrialStore):
    """An ablation: a trial for each variant, with the settings in which the variants differ as its parameters."""

    def __init__(self, url: str, name: str, parameters: Mapping[str, Parameters]) -> None:
        super().__init__(url, name, {"validation_accuracy": "maximize"})
        self._parameters = parameters
        self._choices: dict[str, Any] = {
            key: CategoricalDistribution(sorted({each[key] for each in parameters.values()}))
            for key in next(iter(parameters.values()))
        }
        # Optuna cannot widen a parameter's choices, which a new variant does. So its study is written again.
        if any(trial.distributions != self._choices for trial in self.trials()):
            trials = [trial for trial in self.trials() if trial.user_attrs.get("variant") in parameters]
            optuna.delete_study(study_name=name, storage=self._storage)
            self.study = self._open()
            self.study.add_trials(map(self._with_parameters, trials))

    def trial_of(self, variant: str, folds: int) -> Trial:
        """The unfinished one, or else a new one."""
        attributes = {"variant": variant, "folds": folds}
        for trial in self.trials(TrialState.RUNNING):
            if trial.user_attrs == attributes:
                return self.reopen(trial)
        self.study.enqueue_trial(dict(self._parameters[variant]), user_attrs=attributes)
        return self.study.ask(self._choices)

    def is_complete(self, variant: str, folds: int) -> bool:
        return {"variant": variant, "folds": folds} in [each.user_attrs for each in self.trials(TrialState.COMPLETE)]

    def _with_parameters(self, trial: FrozenTrial) -> FrozenTrial:
        trial.params, trial.distributions = dict(self._parameters[trial.user_attrs["variant"]]), self._choices
        return trial
