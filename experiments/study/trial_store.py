"""The Optuna study. One process asks and tells, so a restart can take over its unfinished trials."""

from collections.abc import Sequence
from typing import Any

import optuna
from optuna.trial import FrozenTrial, Trial, TrialState
from sqlalchemy.exc import ArgumentError, OperationalError

from mozzie.errors import InputError
from mozzie.files import is_disk_full


class TrialStore:
    def __init__(self, url: str, name: str, directions: Sequence[Any]) -> None:
        try:
            self._storage = optuna.storages.RDBStorage(url)
        except (OperationalError, ArgumentError, ImportError, ValueError) as error:
            if is_disk_full(error):
                raise
            raise InputError(f"Optuna cannot open {url}: {str(error).splitlines()[0]}") from error
        self.study = optuna.create_study(
            storage=self._storage, study_name=name, directions=directions, load_if_exists=True
        )
        # A kill can fall between queueing a trial and starting it.
        for _ in self.trials(TrialState.WAITING):
            self.study.ask()

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=states or None)

    def reopen(self, unfinished: FrozenTrial) -> Trial:
        study_id = self._storage.get_study_id_from_name(self.study.study_name)
        return Trial(self.study, self._storage.get_trial_id_from_study_id_trial_number(study_id, unfinished.number))

    def enqueued(self, **attributes: Any) -> Trial:
        """The unfinished trial with these attributes, or else a new one."""
        for trial in self.trials(TrialState.RUNNING):
            if trial.user_attrs == attributes:
                return self.reopen(trial)
        self.study.enqueue_trial({}, user_attrs=attributes)
        return self.study.ask()

    def is_complete(self, **attributes: Any) -> bool:
        return any(trial.user_attrs == attributes for trial in self.trials(TrialState.COMPLETE))
