"""python -m benchmarks.ranks DATA_FOLDER: two ranks of one thread each, beside one such process."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.report import spread
from benchmarks.sides import Side

WARM_UP = 10


def tokens_a_second(ranks: int, steps: int, flags: list[object], side: Side) -> float:
    """Over all ranks, by the loop's own clock, after the warm-up."""
    with tempfile.TemporaryDirectory() as folder:
        brief = ["-tstep", WARM_UP + steps, "-lstep", WARM_UP, "-vstep", -1, "-vme", 1, "--short-final-eval", "true"]
        launcher = [
            "-m",
            "torch.distributed.run",
            "--standalone",
            "--local-addr",
            "127.0.0.1",
            "--nproc-per-node",
            ranks,
        ]
        side.run(*launcher, "-m", "causerie", "train_model", *flags, *brief, "-stim", -1, "-mf", f"{folder}/model")
        first, *later = json.loads(Path(folder, "model.trainstats").read_text())["train_reports"]
    tokens = sum(report["tps"] / report["exps"] * report["exs"] for report in later)
    return tokens / (later[-1]["train_time"] - first["train_time"])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ranks")
    parser.add_argument("data_folder", type=Path, help="a --datapath that holds DailyDialog")
    parser.add_argument("--models", nargs="+", default=["transformer/decoder", "transformer/generator", "seq2seq"])
    parser.add_argument("--backends", nargs="+", default=["ddp", "fsdp"])
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("| Model | Backend | One rank's tokens/s | Two ranks' | Ratio |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        side = Side("causerie", sys.executable, Path(folder), {"OMP_NUM_THREADS": "1"})
        for model in arguments.models:
            flags = ["-t", "dailydialog", "--datapath", arguments.data_folder.resolve(), "-m", model, "--device", "cpu"]
            alone, together = [], {backend: [] for backend in arguments.backends}
            for _ in range(arguments.repeats):
                alone.append(tokens_a_second(1, arguments.steps, flags, side))
                for backend, speeds in together.items():
                    speeds.append(tokens_a_second(2, arguments.steps, [*flags, "--ddp-backend", backend], side))
            for backend, speeds in together.items():
                ratios = [two / one for one, two in zip(alone, speeds, strict=True)]
                print(f"| {model} | {backend} | {' | '.join(map(spread, (alone, speeds, ratios)))} |", flush=True)


if __name__ == "__main__":
    main()
