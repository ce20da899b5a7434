"""python -m benchmarks.large_corpus: how soon a large file starts training, the first time and the second."""

import argparse
import itertools
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.sides import Side

VOCABULARY = 30_000
WORDS_IN_A_TURN = (4, 20)
EXAMPLES_IN_AN_EPISODE = 5

# Runs the real command, and leaves as soon as the first update is made.
_UNTIL_FIRST_UPDATE = """
import os, sys, time
import torch
started = time.perf_counter()
from causerie.cli.main import main
from causerie.worlds.supervised import SupervisedWorld
def first_update(world, parley=SupervisedWorld.parley):
    parley(world)
    print(time.perf_counter() - started, flush=True)
    os._exit(0)
SupervisedWorld.parley = first_update
sys.exit(main())
"""


def write_corpus(path: Path, examples: int) -> None:
    """Random words with Zipf's frequencies, so that no two turns are alike and none can be stored once for both."""
    generator = random.Random(0)
    words = ["".join(generator.choices("etaoinshrdlucmf", k=generator.randint(2, 8))) for _ in range(VOCABULARY)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))

    def turn() -> str:
        return " ".join(generator.choices(words, cum_weights=weights, k=generator.randint(*WORDS_IN_A_TURN))) + "."

    with open(path, "w", encoding="utf-8") as file:
        for number in range(1, examples + 1):
            ending = "" if number % EXAMPLES_IN_AN_EPISODE else "\tepisode_done:True"
            file.write(f"text:{turn()}\tlabels:{turn()}{ending}\n")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.large_corpus", description="Other flags go to train_model.")
    parser.add_argument("--examples", type=int, nargs="+", default=[100_000, 1_000_000])
    arguments, flags = parser.parse_known_args()
    print("| Examples | File | First start | Peak memory | Second start | Peak memory |\n|---|---|---|---|---|---|")
    for examples in arguments.examples:
        with tempfile.TemporaryDirectory() as scratch:
            side, path = Side("causerie", sys.executable, Path(scratch)), Path(scratch) / "corpus.txt"
            write_corpus(path, examples)
            cells = [f"{examples:,}", f"{path.stat().st_size / 1e6:.0f} MB"]
            for name in ("first", "second"):
                finished = side.run("-c", _UNTIL_FIRST_UPDATE, "train_model", "-t", path, "-mf", name, *flags)
                cells += [f"{float(finished.output.split()[-1]):.1f} s", f"{finished.peak_megabytes:.0f} MB"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
