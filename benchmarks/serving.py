"""python -m benchmarks.serving DATA_FOLDER MODEL_FILE: `causerie serve` with sixteen callers and with one."""

import argparse
import http.client
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil

from benchmarks.report import spread
from causerie import create_teacher

CALLERS = 16


def requests_from(data_folder: Path, count: int) -> list[str]:
    """Each is a validation example of Persona-Chat with its history."""
    corpus, bodies = create_teacher("personachat", datapath=data_folder, dt="valid", loglevel="error").corpora[0], []
    for dialog in map(corpus.dialog, range(0, 3 * count, 3)):
        turns = [{"role": "assistant" if own else "user", "content": text} for text, own in dialog.turns]
        bodies.append(
            json.dumps({"messages": [{"role": "system", "content": dialog.pinned}, *turns], "temperature": 0})
        )
    return bodies


def ask(address: str, body: str) -> str:
    connection = http.client.HTTPConnection(address)
    connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
    reply = json.load(connection.getresponse())
    connection.close()
    return reply["choices"][0]["message"]["content"]


def timed(address: str, bodies: list[str], callers: int) -> tuple[list[str], float]:
    """The replies, and how many came in a second."""
    started = time.perf_counter()
    with ThreadPoolExecutor(callers) as pool:
        replies = list(pool.map(partial(ask, address), bodies))
    return replies, len(bodies) / (time.perf_counter() - started)


def measure(address: str, server: psutil.Process, bodies: list[str], timed_requests: int, repeats: int) -> None:
    timed(address, bodies[:CALLERS], CALLERS)
    runs = [[timed(address, bodies[:timed_requests], callers) for callers in (1, CALLERS)] for _ in range(repeats)]
    equal = sum(sum(map(str.__eq__, alone, together)) for (alone, _), (together, _) in runs)
    print(f"Replies equal to those given alone: {equal} of {repeats * timed_requests}")
    print(f"Requests a second, one caller: {spread([one for (_, one), _ in runs])}")
    print(f"Requests a second, {CALLERS} callers: {spread([many for _, (_, many) in runs])}")
    print(f"Ratio: {spread([many / one for (_, one), (_, many) in runs])}", flush=True)
    step = len(bodies) // 5
    for first in range(0, len(bodies), step):
        timed(address, bodies[first : first + step], CALLERS)
        print(f"After {first + step} more requests: {server.memory_info().rss / 2**20:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.serving")
    parser.add_argument("data_folder", type=Path, help="a --datapath that holds Persona-Chat")
    parser.add_argument("model_file", type=Path)
    parser.add_argument("--timed-requests", type=int, default=160)
    parser.add_argument("--memory-requests", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    bodies = requests_from(arguments.data_folder, max(arguments.memory_requests, arguments.timed_requests))
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-mf", arguments.model_file, "--port", "0", "--ratings-file", f"{folder}/ratings"]
        with subprocess.Popen(
            [sys.executable, "-m", "causerie", "serve", *flags], stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                address = next(line for line in server.stdout if line.startswith("Serving")).split("/")[2]
                measure(address, psutil.Process(server.pid), bodies, arguments.timed_requests, arguments.repeats)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
