"""python -m benchmarks.gpu DATA_FOLDER --peak-tflops N: `hf/causal` on a GPU, beside Hugging Face's Trainer.

Both fine-tune one model on the same tokens, in bfloat16 products over float32 weights. The first epoch is a warm-up.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.fine_tuning import RATE, Workload
from benchmarks.report import spread
from benchmarks.sides import Side

EPOCHS = 3


def operations(workload: Workload) -> float:
    """That an epoch cannot avoid: six for each weight that a token meets, and causal attention. No padding counts."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.from_pretrained(workload.model)
    with torch.device("meta"):
        body = AutoModelForCausalLM.from_config(config).num_parameters(exclude_embeddings=True)
    output = config.vocab_size * config.hidden_size
    body -= 0 if config.tie_word_embeddings else output
    total = 0.0
    for record in json.loads(workload.tokens_file.read_text()):
        read, predicted = len(record["input_ids"]) - 1, sum(label != -100 for label in record["labels"])
        total += 6 * (read * body + predicted * output + config.num_hidden_layers * config.hidden_size * read**2)
    return total


def by_causerie(workload: Workload, device: str, compiled: bool) -> float:
    """Seconds for an epoch. Reports, which wait for the GPU, come only at the epochs' ends."""
    flags = ["--device", device, "--fp16", device == "cuda", "--compile", compiled, "-stim", -1]
    reports = workload.train(EPOCHS, *flags, log_steps=workload.updates)[0]
    tokens = sum(report["tps"] / report["exps"] * report["exs"] for report in reports[1:])
    return (reports[-1]["train_time"] - reports[0]["train_time"]) * workload.tokens / tokens


def by_trainer(workload: Workload, device: str, compiled: bool) -> float:
    settings = {"num_train_epochs": EPOCHS, "learning_rate": RATE, "torch_compile": compiled}
    settings |= {"per_device_train_batch_size": workload.dialogs_in_an_update, "use_cpu": device == "cpu"}
    script = Path(__file__).with_name("hf_trainer.py")
    side = Side("transformers", sys.executable, workload.scratch)
    output = side.run(script, workload.model, workload.tokens_file, json.dumps(settings)).output
    ends = json.loads(next(line for line in output.splitlines() if line.startswith('{"ends"')))["ends"]
    return (ends[-1] - ends[0]) / (EPOCHS - 1)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu")
    parser.add_argument("data_folder", type=Path, help="a --datapath that holds Persona-Chat")
    parser.add_argument("--peak-tflops", type=float, required=True, help="the data sheet's dense bfloat16 figure")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu only tries the script out")
    parser.add_argument("--compile", action="store_true", help="on both sides")
    parser.add_argument("--dialogs", type=int, default=4096)
    parser.add_argument("--dialogs-in-an-update", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        given = (arguments.model, arguments.data_folder, arguments.dialogs, Path(folder))
        workload = Workload(*given, arguments.dialogs_in_an_update)
        sides = {"causerie": by_causerie, "Trainer": by_trainer}
        runs = [
            [side(workload, arguments.device, arguments.compile) for side in sides.values()]
            for _ in range(arguments.repeats)
        ]
        least_seconds = operations(workload) / (arguments.peak_tflops * 1e12)
    print("| Side | Tokens/s | % of peak FLOPs |\n|---|---|---|")
    for name, times in zip(sides, zip(*runs, strict=True), strict=True):
        figures = ([whole / seconds for seconds in times] for whole in (workload.tokens, 100 * least_seconds))
        print(f"| {name} | {' | '.join(map(spread, figures))} |")
    print(f"Ratio: {spread([theirs / ours for ours, theirs in runs])}")


if __name__ == "__main__":
    main()
