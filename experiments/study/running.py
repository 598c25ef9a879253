"""Hands candidates' folds to the workers, and records what comes back."""

import traceback
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from statistics import fmean

from mozzie.errors import InputError
from mozzie.experiments.study.candidate import Candidate
from mozzie.experiments.study.study import Study
from mozzie.experiments.study.workers import finished
from mozzie.files import is_disk_full, write_text
from mozzie.tables.notes import counted
from mozzie.terminal import duration, say, warn, without_passwords


def run_candidates(study: Study, candidates: Iterable[Candidate], fits: int) -> None:
    """Run each to its end. One that fails is recorded in `study.failures`, and the others go on.

    `candidates` is drawn from only when a worker is free, so a search knows all it can when it samples.
    """
    run = _Run(study, fits)
    upcoming = iter(candidates)
    with study.stopwatch.stage("fits"):
        while True:
            while len(run.flights) < study.workers.count:
                candidate = next((each for each in run.active if each.can_start_fold()), None) or next(upcoming, None)
                if candidate is None:
                    break
                run.start(candidate)
            if not run.flights:
                return
            for future in wait(run.flights, return_when=FIRST_COMPLETED).done:
                run.settle(future)


class _Run:
    def __init__(self, study: Study, fits: int) -> None:
        self.study, self.left = study, fits
        self.active: list[Candidate] = []
        self.flights: dict[Future[None], tuple[Candidate, int, bool]] = {}
        self._fitted: list[float] = []
        self._estimated: float | None = None  # seconds a fit

    def start(self, candidate: Candidate) -> None:
        fold = candidate.waiting.pop(0)
        candidate.running.add(fold)
        with self.study.stopwatch.stage("logging"):
            if not any(candidate is each for each in self.active):
                self.active.append(candidate)
                candidate.open()
            run_id = candidate.open_fold(fold)
        is_new, future = not candidate.result(fold).exists(), finished()
        try:
            if is_new:
                self._estimate(candidate, fold)
                future = self.study.workers.submit(candidate.job(fold, run_id))
        except Exception as error:
            future = finished(error)
        self.flights[future] = candidate, fold, is_new

    def settle(self, future: Future[None]) -> None:
        candidate, fold, is_new = self.flights.pop(future)
        candidate.running.remove(fold)
        error = future.exception()
        if error and is_disk_full(error):
            raise error
        with self.study.stopwatch.stage("logging"):
            candidate.close_fold(fold, error)
            if error:
                candidate.ending = "failed"
                # Ray wraps a worker's error in its own.
                self.study.failures[candidate.name] = error = getattr(error, "cause", None) or error
                log = candidate.result(fold).folder.with_suffix(".error.txt")
                write_text(log, without_passwords("".join(traceback.format_exception(error))))
                warn(f"{candidate.title(fold)} failed{'' if isinstance(error, InputError) else f'; see {log}'}.")
            else:
                candidate.done.append(fold)
                if candidate.waiting and candidate.should_stop():
                    candidate.ending = "pruned"
            finished_fits = 1
            if candidate.ending != "complete":
                finished_fits += len(candidate.waiting)
                candidate.waiting.clear()
            if not candidate.waiting and not candidate.running:
                self.active = [each for each in self.active if each is not candidate]
                candidate.close()
        self.left -= finished_fits
        if is_new and not error:
            self._report(candidate, fold)

    def _estimate(self, candidate: Candidate, fold: int) -> None:
        if self._estimated or candidate.model_target or candidate.settings.network == "yolo":
            return
        from mozzie.experiments.hardware import describe_hardware
        from mozzie.experiments.timing import estimate_seconds

        say(describe_hardware(candidate.settings.precision))
        once, each = estimate_seconds(candidate.bare_job(fold))
        self._estimated = each + 1
        seconds = duration(once + self._estimated * self.left)
        fits = counted(self.left, "fit")
        say(f"{fits} to run: about {seconds} on this machine, if each is like those of {candidate.name}.")

    def _report(self, candidate: Candidate, fold: int) -> None:
        summary = candidate.result(fold).summary
        self._fitted.append(summary["seconds"])
        left = f"; about {duration(fmean(self._fitted) * self.left / self.study.workers.count)} left" * bool(self.left)
        took = duration(summary["seconds"] + summary.get("shared_seconds", 0))
        say(f"{candidate.title(fold)}: validation {summary['validation_accuracy']:.1%}, {took}{left}")
