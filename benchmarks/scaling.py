"""python -m benchmarks.scaling: do time and memory grow faster than the arithmetic, on random text?"""

import json
import random
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.sides import Side

CONTEXT, VOCABULARY, LABEL, BATCH = 128, 8000, 16, 8
WIDTH, FEED_FORWARD, LAYERS = 256, 512, 2
STEPS = 10
MODELS = {
    "transformer/decoder": f"-esz {WIDTH} --ffn-size {FEED_FORWARD} -nl {LAYERS}",
    "transformer/generator": f"-esz {WIDTH} --ffn-size {FEED_FORWARD} -nl {LAYERS} --n-positions {10 * CONTEXT}",
    "seq2seq": f"-esz {WIDTH} -hs {WIDTH} -nl {LAYERS}",
}


class Cost(NamedTuple):
    operations: float
    seconds: float
    megabytes: float


def multiplications(model: str, context: int, vocabulary: int) -> float:
    """For one example's forward pass, attention included."""
    square, output = WIDTH**2, LABEL * vocabulary * WIDTH
    if model == "seq2seq":
        return (context + LABEL) * LAYERS * 8 * square + LABEL * (3 * square + 2 * context * WIDTH) + output
    tokens = context + LABEL
    if model == "transformer/decoder":
        # The last layer finishes only the label's tokens, and causal attention sees half of all pairs.
        finishing = ((LAYERS - 1) * tokens + LABEL) * (square + 3 * WIDTH * FEED_FORWARD)
        return LAYERS * (3 * square * tokens + tokens**2 * WIDTH) + finishing + output
    attention = 2 * WIDTH * (context**2 + LABEL * tokens)
    return LAYERS * (tokens * (6 * square + 2 * WIDTH * FEED_FORWARD) + attention) + output


def measure(side: Side, model: str, context: int, vocabulary: int) -> Cost:
    generator, prefix = random.Random(0), side.scratch / f"{context}-{vocabulary}"
    words = [f"w{number}" for number in range(vocabulary)]
    Path(f"{prefix}.dict").write_text("".join(f"{word}\t1\n" for word in words))
    for split, count in (("train", BATCH * STEPS), ("valid", 1)):
        pairs = ([" ".join(generator.choices(words, k=size)) for size in (context, LABEL - 1)] for _ in range(count))
        Path(f"{prefix}_{split}.txt").write_text(
            "".join(f"text:{a}\tlabels:{b}\tepisode_done:True\n" for a, b in pairs)
        )
    model_file = side.scratch / f"{model.replace('/', '-')}-{prefix.name}"
    flags = f"-m {model} {MODELS[model]} -tok re -bs {BATCH} --text-truncate -1 -tstep {STEPS} -lstep 1"
    files = [
        "-t",
        f"{prefix}_train.txt",
        "--dict-file",
        f"{prefix}.dict",
        "-mf",
        model_file,
        "--skip-generation",
        "true",
    ]
    finished = side.command("train_model", *flags.split(), *files)
    logs = json.loads(Path(f"{model_file}.trainstats").read_text())["train_reports"]
    seconds = median(1 / log["ups"] for log in logs)
    return Cost(multiplications(model, context, vocabulary), seconds, finished.peak_megabytes)


def main() -> None:
    print("| Model | Ten times the | Arithmetic | Time of an update | Peak memory |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        side = Side("causerie", sys.executable, Path(scratch))
        for model in MODELS:
            base = measure(side, model, CONTEXT, VOCABULARY)
            for name, sizes in (("context", (10 * CONTEXT, VOCABULARY)), ("vocabulary", (CONTEXT, 10 * VOCABULARY))):
                growth = (
                    f"{large / small:.1f}x" for large, small in zip(measure(side, model, *sizes), base, strict=True)
                )
                print(f"| `{model}` | {name} | {' | '.join(growth)} |", flush=True)


if __name__ == "__main__":
    main()
