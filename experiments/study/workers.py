"""Where folds run: in this process, in processes beside it, or on Ray."""

import logging
import multiprocessing
import os
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace

from mozzie.errors import InputError
from mozzie.experiments.job import Job
from mozzie.parallel import cores, exit_with_parent
from mozzie.terminal import console


def run_job(job: Job) -> None:
    from mozzie.experiments.fold import run_fold

    run_fold(job)


class Workers:
    """One worker: this process, which spares a second start of torch."""

    count = 1

    def submit(self, job: Job) -> Future[None]:
        run_job(replace(job, shows_progress=console.is_terminal))
        return finished()

    def close(self) -> None:
        pass


class ProcessWorkers(Workers):
    """A pool for each worker, so that each keeps its own cores and GPUs, and one's death spares the others."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._pools: dict[int, tuple[ProcessPoolExecutor, Future[None]]] = {}

    def submit(self, job: Job) -> Future[None]:
        slot = next(slot for slot in range(self.count) if slot not in self._pools or self._pools[slot][1].done())
        if slot in self._pools and not isinstance(self._pools[slot][1].exception(), BrokenProcessPool):
            pool = self._pools[slot][0]
        else:
            share = max(1, cores() // self.count), _gpus_for(slot, job.settings.devices)
            pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _take_share, share)
        self._pools[slot] = pool, pool.submit(run_job, job)
        return self._pools[slot][1]

    def close(self) -> None:
        for pool, last in self._pools.values():
            if not last.done():
                pool.terminate_workers()
            pool.shutdown(cancel_futures=True)


class RayWorkers(Workers):
    """Ray starts a lost worker's fold again elsewhere, and the fold goes on from its checkpoint."""

    def __init__(self, address: str, count: int | None) -> None:
        try:
            import ray
        except ImportError as error:
            raise InputError("--ray needs Ray: install mozzie's `ray` extra.") from error
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except ConnectionError as error:
            raise InputError(f"No Ray cluster answers at {address}.") from error
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        if not nodes:
            raise InputError(f"The Ray cluster at {address} has no node with a CPU.")
        self._gpus = int(sum(node.get("GPU", 0) for node in nodes))
        self.count = count or self._gpus or len(nodes)
        self._cpus = max(1, int(min(node["CPU"] for node in nodes) * len(nodes)) // max(self.count, len(nodes)))
        # A worker that lives on would keep its GPU's memory from the next one.
        self._ray, self._task = ray, ray.remote(max_calls=1 if self._gpus else 0)(run_job)

    def submit(self, job: Job) -> Future[None]:
        devices = job.settings.devices
        gpus = devices if devices > 1 and self._gpus else min(1, self._gpus / self.count)
        future: Future[None] = self._task.options(num_cpus=self._cpus, num_gpus=gpus).remote(job).future()
        return future

    def close(self) -> None:
        self._ray.shutdown()


def make_workers(count: int | None, ray: str | None) -> Workers:
    if count is not None and count < 1:
        raise InputError("--workers must be at least 1.")
    return RayWorkers(ray, count) if ray else ProcessWorkers(count) if count and count > 1 else Workers()


def finished(error: Exception | None = None) -> Future[None]:
    future: Future[None] = Future()
    future.set_exception(error) if error else future.set_result(None)
    return future


def share_gpus(visible: list[str], slot: int, devices: int) -> list[str]:
    """The GPUs of one worker. With more workers than GPUs, they share."""
    return [visible[(slot * devices + offset) % len(visible)] for offset in range(min(devices, len(visible)))]


def _gpus_for(slot: int, devices: int) -> str:
    import torch

    count = torch.cuda.device_count()
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    visible = listed.split(",")[:count] if listed else [str(number) for number in range(count)]
    return ",".join(share_gpus(visible, slot, devices))


def _take_share(threads: int, gpus: str) -> None:
    exit_with_parent()
    os.environ |= {"CUDA_VISIBLE_DEVICES": gpus, "OMP_NUM_THREADS": str(threads)}
    import torch

    torch.set_num_threads(threads)
