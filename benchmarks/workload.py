"""The files and flags that both sides are given."""

from collections.abc import Iterator
from pathlib import Path

from causerie import Message, create_teacher
from causerie.data.formats.parlai_text import format_line

CORPORA = ("dailydialog", "personachat")
VALID_EXAMPLES = 1000
# ParlAI ends every run by evaluating on the test file, which nothing here reads.
TEST_EXAMPLES = 8

COMMON = (
    "-bs 32 --text-truncate 128 --label-truncate 32 --optimizer adam -lr 1e-3 --gradient-clip 0.1 "
    "--lr-scheduler none --skip-generation true -vmt ppl -vmm min"
)
MODELS = {
    "transformer/generator": "--n-layers 2 --embedding-size 256 --ffn-size 1024 --n-heads 4 --dropout 0",
    "seq2seq": "--rnn-class lstm --numlayers 2 --hiddensize 256 --embeddingsize 256 --attention general --dropout 0.1",
}
# causerie's defaults are not all ParlAI's. These make the two sides train the same network on the same tokens.
AS_IN_PARLAI = {
    "transformer/generator": "--pin-persona false",
    "seq2seq": "--pin-persona false --lookuptable unique",
}


def write_workload(corpus: str, data_folder: Path, prefix: Path) -> list[str]:
    """Write PREFIX_train.txt and its siblings in ParlAI's text format, and give the flags that name them."""
    for split, limit in (("train", None), ("valid", VALID_EXAMPLES), ("test", TEST_EXAMPLES)):
        lines = [f"{format_line(example)}\n" for example in _examples(corpus, data_folder, split)]
        Path(f"{prefix}_{split}.txt").write_text("".join(lines[:limit]), encoding="utf-8")
    return ["-t", "fromfile:parlaiformat", "--fromfile-datapath", str(prefix), "--fromfile-datatype-extension", "true"]


def _examples(corpus: str, data_folder: Path, split: str) -> Iterator[Message]:
    """Lower-cased. DailyDialog's task plays both sides; only the second speaker's is kept."""
    teacher = create_teacher(corpus, datatype=f"{split}:ordered", datapath=data_folder)
    starts_episode, keep = True, True
    while not teacher.epoch_done():
        example = teacher.act()
        if starts_episode:
            keep = corpus != "dailydialog" or example.text != "__SILENCE__"
        if keep:
            yield Message(
                text=example.text.lower(), labels=example.answers[0].lower(), episode_done=example.episode_done
            )
        starts_episode = example.episode_done
