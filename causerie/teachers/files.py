"""Tasks that are the user's own files."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from causerie.core.errors import MissingSplit, UserError, did_you_mean
from causerie.core.notices import say_once
from causerie.core.options import RunOptions, option
from causerie.data.corpus import Corpus
from causerie.data.formats.parlai_text import read_parlai_text
from causerie.data.splitting import split_by_episode
from causerie.teachers.dialog import DialogTeacher

_WHOLE = "whole"


class FromFileOptions(RunOptions):
    """Your own files"""

    path: str | None = option(
        None, "--fromfile-datapath", "-ffdp", help="The file, or the prefix of one for each split."
    )
    datatype_extension: bool = option(
        False, "--fromfile-datatype-extension", help="Read PREFIX_train.txt, PREFIX_valid.txt and PREFIX_test.txt."
    )
    held_out_share: float = option(
        0.1, above=0, below=0.5, help="When one file is split: the share of episodes for valid, and again for test."
    )
    split_seed: int = option(0, minimum=0, below=2**32, help="Seed of that split.")


class FromFileTeacher(DialogTeacher):
    """A file in ParlAI's text format. A lone file is split by episode when a part of it is asked for."""

    options: FromFileOptions = FromFileOptions()

    def load_corpus(self, split: str) -> Corpus:
        self.task.choose_variant("parlaiformat")
        if self.options.datatype_extension:
            return super().load_corpus(split)
        if self.task.whole_file and split == "test":
            raise MissingSplit(f"{self.options.path} is the validation data, so it cannot be the test data too.")
        whole = super().load_corpus(_WHOLE)
        if self.task.whole_file:
            return whole
        parts = split_by_episode(whole, self.options.held_out_share, self.options.split_seed)
        sizes = ", ".join(f"{parts[name].num_episodes} {name}" for name in ("train", "valid", "test"))
        say_once(f"Split {self.options.path} by episode with --split-seed {self.options.split_seed}: {sizes}.")
        return parts[split]

    def source_files(self, split: str) -> Sequence[Path]:
        if self.options.path is None:
            raise UserError(f"--task {self.task.name} needs a file. Give it with --fromfile-datapath.")
        path = Path(self.options.path if split == _WHOLE else f"{self.options.path}_{split}.txt")
        if path.is_dir():
            raise UserError(f"--fromfile-datapath: {path} is a folder. Name a file in it.")
        if not path.is_file():
            hint = did_you_mean(str(path), map(str, path.parent.glob("*")))
            error = UserError if split == _WHOLE else MissingSplit
            raise error(f"--fromfile-datapath: there is no file {path}.{hint}")
        return [path]

    def setup_data(self, split: str) -> Iterable[dict[str, Any]]:
        return read_parlai_text(self.source_files(split)[0])
