"""Train tiny models with ParlAI 1.7.2 and record its answers. Run it from the repository root, with ParlAI's Python:

    python -m tests.compat.make_checkpoints tests/compat/checkpoints
    python -m tests.compat.make_checkpoints SCRATCH --all

The first makes the committed models. To test the wider set, point CAUSERIE_PARLAI_CHECKPOINTS at SCRATCH.
ParlAI's bytelevelbpe needs a `tokenizers` older than 1.0.
"""

import itertools
import json
import os
import sys
import tempfile
from pathlib import Path

import torch

from tests.support.tiny import write_tiny_task

TRANSFORMER = "-m transformer/generator --embedding-size 8 --ffn-size 16 --n-heads 2 --n-layers 1"
SEQ2SEQ = "-m seq2seq --embeddingsize 8 --hiddensize 12 --numlayers 1"
BYTE_LEVEL = "--dict-tokenizer bytelevelbpe --bpe-vocab pieces-vocab.json --bpe-merge pieces-merges.txt"

# The flags of each model. The word __ stands for two spaces.
COMMITTED = {
    "like_blender_90m": f"{TRANSFORMER} --variant xlm --activation gelu --learn-positional-embeddings true "
    "--dict-tokenizer bpe --dict-maxtokens 60 --dict-lower true --n-positions 48 --text-truncate 48 "
    "--label-truncate 24 --fp16 true --inference beam --beam-size 3 --beam-min-length 4 --beam-block-ngram 3",
    "like_blender_3b": f"{TRANSFORMER} --variant prelayernorm --n-encoder-layers 1 --n-decoder-layers 2 {BYTE_LEVEL} "
    "--delimiter __ --history-add-global-end-token end --truncate 32 --fp16 true --person-tokens true",
    "aiayn_split": f"{TRANSFORMER} --dict-tokenizer split --truncate 20 --n-segments 2 --output-scaling 0.5 "
    "--embeddings-scale false --special-tok-lst <b>,persona: --history-size 3 --fp16 true",
    "gru_concat": f"{SEQ2SEQ} --rnn-class gru --bidirectional true --attention concat --numlayers 2 "
    "--lookuptable dec_out --person-tokens true --split-lines true --label-truncate 8",
    "rnn_dot": f"{SEQ2SEQ} --rnn-class rnn --attention dot --lookuptable all --hiddensize 8 --decoder shared "
    "--dict-tokenizer space --history-reversed true --truncate 16",
    "old_lstm": f"{SEQ2SEQ} --truncate 24",
}
DECODING = {
    "greedy": "--inference greedy --beam-size 1 --beam-min-length 0 --beam-block-ngram -1",
    "beam": "--inference beam --beam-size 4 --beam-min-length 1 --beam-block-ngram -1",
    "blocked": "--inference beam --beam-size 3 --beam-min-length 4 --beam-block-ngram 3 --beam-context-block-ngram 3",
}
AWKWARD = (
    "text:Héllo  ADA, <b>who</b> are you?! 你好 __end__\tlabels:I am ada .\n"
    "text:it's unlikelier\\nany pets ?\tlabels:yes , i have a goat and i love it and i love figs .\tepisode_done:True\n"
)
KNOWN_TO_OLD_PARLAI = "model embeddingsize hiddensize numlayers truncate beam_size dict_file"


def wider_set():
    recipes = {}
    cells, tables = itertools.cycle(["lstm", "gru", "rnn"]), itertools.cycle(["unique", "enc_dec", "dec_out", "all"])
    for both_ways, attention in itertools.product(["false", "true"], ["none", "dot", "general", "concat"]):
        cell, table = next(cells), next(tables)
        recipes[f"{cell}_{attention}_{table}_{both_ways}"] = (
            f"{SEQ2SEQ} -nl 2 -rnn {cell} -att {attention} -lt {table} -bi {both_ways} --truncate 24"
        )
    tokenizers = {
        "re": "-pt true --add-p1-after-newln true",
        "bpe": "--dict-tokenizer bpe --dict-maxtokens 40 -pt true",
        "bytes": f"{BYTE_LEVEL} --bpe-add-prefix-space false --special-tok-lst <b>,persona:",
    }
    for variant, (name, flags) in itertools.product(["aiayn", "xlm", "prelayernorm"], tokenizers.items()):
        recipes[f"{variant}_{name}"] = f"{TRANSFORMER} --n-layers 2 --variant {variant} --truncate 40 {flags}"
    return recipes


def train(name, flags):
    from parlai.scripts.train_model import TrainModel

    common = (
        f"-t fromfile:parlaiformat --fromfile-datapath tiny --fromfile-datatype-extension true -mf {name}/model -bs 16 "
        "--optimizer adam -lr 0.03 --lr-scheduler none --max-train-steps 70 --skip-generation true -vmt ppl --seed 1"
    )
    Path(name).mkdir()
    arguments = ["  " if word == "__" else word for word in f"{common} {flags} --loglevel error".split()]
    TrainModel._run_args(arguments)


def age(name):
    """Leave the files as a download has them: no optimiser, stale paths, and fp16 weights where so trained."""
    from parlai.core.agents import create_agent_from_model_file

    model = Path(name, "model")
    if name == "aiayn_split":
        # ParlAI writes the padding tokens out when it saves a dictionary under a new name.
        create_agent_from_model_file(str(model)).dict.save(f"{model}.dict", sort=False)
    opt = json.loads(Path(f"{model}.opt").read_text())
    weights = torch.load(model, weights_only=True)["model"]
    if opt["fp16"]:
        halves = {tensor.data_ptr(): tensor.half() for tensor in weights.values() if tensor.is_floating_point()}
        weights = {key: halves.get(tensor.data_ptr(), tensor) for key, tensor in weights.items()}
    torch.save({"model": weights}, model, _use_new_zipfile_serialization=name != "old_lstm")
    opt = {key: value for key, value in opt.items() if key not in ("datapath", "download_path", "parlai_home")}
    opt |= {key: f"/gone/{Path(opt[key]).name}" for key in ("dict_file", "bpe_vocab", "bpe_merge") if opt[key]}
    if name == "old_lstm":
        opt = {key: opt[key] for key in KNOWN_TO_OLD_PARLAI.split()} | {"override": {"truncate": 5}}
    Path(f"{model}.opt").write_text(json.dumps(opt) + "\n")
    for ending in (".dict.opt", ".trainstats", ".valid", ".test", ".best_valid"):
        Path(f"{model}{ending}").unlink(missing_ok=True)


def record(name):
    from parlai.scripts.eval_model import EvalModel

    answers = {}
    for method, flags in DECODING.items():
        common = f"-mf {name}/model -t fromfile:parlaiformat --fromfile-datapath valid.txt --skip-generation false"
        report = EvalModel._run_args(f"{common} {flags} --world-logs log.jsonl --loglevel error".split())
        dialogs = [json.loads(line)["dialog"] for line in Path("log.jsonl").read_text().splitlines()]
        replies = [reply["text"] for dialog in dialogs for _, reply in dialog]
        answers[method] = {"flags": flags, "ppl": float(report["ppl"]), "replies": replies}
    Path(name, "answers.json").write_text(json.dumps(answers) + "\n")


def main(destination, *more):
    from tokenizers import ByteLevelBPETokenizer

    destination = Path(destination).resolve()
    destination.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PARLAI_DATAPATH"] = scratch
        os.chdir(scratch)
        write_tiny_task("tiny", episodes=(80, 5, 1))
        valid = Path("tiny_valid.txt").read_text() + AWKWARD
        for folder in (Path(), destination):
            (folder / "valid.txt").write_text(valid)
        pieces = ByteLevelBPETokenizer(add_prefix_space=True)
        pieces.train(["tiny_train.txt"], vocab_size=334, show_progress=False)
        pieces.save_model(".", "pieces")
        for name, flags in (wider_set() if "--all" in more else COMMITTED).items():
            train(name, flags)
            age(name)
            record(name)
            (destination / name).mkdir(exist_ok=True)
            for file in Path(name).iterdir():
                (destination / name / file.name).write_bytes(file.read_bytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
