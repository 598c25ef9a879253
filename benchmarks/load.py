"""Eight clients against `mozzie serve` on loopback, a photo a request, beside `mozzie predict`. For Linux.

python -m benchmarks.load MODEL PHOTOS [--requests 1000]
"""

import argparse
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import httpx

import mozzie
from mozzie.media.finding import PHOTO_SUFFIXES, find_media

CLIENTS, PARTS = 8, 5


def usage(process: int) -> tuple[float, float]:
    """Seconds of CPU time, and megabytes of memory."""
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    ticks, pages = int(fields[11]) + int(fields[12]), int(fields[21])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGESIZE") / 1e6


def main(model: Path, folder: Path, requests: int) -> None:
    photos = list(islice(find_media(folder, PHOTO_SUFFIXES), requests // PARTS))
    loaded = mozzie.load(model)
    loaded.predict(photos[0])  # The first call imports pandas.
    started, spent = time.perf_counter(), time.process_time()
    guesses = loaded.predict(photos).filter(like="_guess")
    wall, cpu = (time.perf_counter() - started) / len(photos), (time.process_time() - spent) / len(photos)
    print(f"predict, start-up aside: {1 / wall:.1f} photos/s, {1000 * cpu:.1f} ms of CPU each")

    call = [sys.executable, "-m", "mozzie", "serve", str(model), "--port", "0"]
    with subprocess.Popen(call, stderr=subprocess.PIPE, text=True) as server, ThreadPoolExecutor(CLIENTS) as pool:
        try:
            address = re.findall(r"http://\S+", next(iter(server.stderr or ())))[0]
            client = httpx.Client(base_url=address, timeout=60, trust_env=False)

            def ask(number: int) -> None:
                reply = client.post("predict", files={"files": photos[number].read_bytes()}).raise_for_status()
                assert guesses.iloc[number].to_dict().items() <= reply.json()["rows"][0].items()

            for part in range(1, PARTS + 1):
                started, before = time.perf_counter(), usage(server.pid)[0]
                count = len(list(pool.map(ask, islice(cycle(range(len(photos))), requests // PARTS))))
                rate, (after, memory) = count / (time.perf_counter() - started), usage(server.pid)
                shares = f"{rate * wall:.0%} of predict's rate, {cpu * count / (after - before):.0%} by CPU time"
                print(f"{part * count} requests: {rate:.1f} photos/s, {shares}, {memory:.0f} MB")
        finally:
            server.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--requests", type=int, default=1000)
    main(**vars(parser.parse_args()))
