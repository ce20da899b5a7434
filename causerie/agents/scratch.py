"""Generators that are trained from scratch, with a dictionary of their own. A subclass supplies the network."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from causerie.agents.generator import GeneratorAgent
from causerie.agents.generator_options import GeneratorOptions
from causerie.core.errors import UserError
from causerie.core.reserved import END, UNKNOWN
from causerie.core.stateful import State, unpack
from causerie.data.tokenizers.base import Tokenizer
from causerie.data.tokenizers.dictionary import (
    CorporaOfSplit,
    obtain_tokenizer,
    read_dictionary,
    restore_tokenizer,
    write_dictionary,
)
from causerie.data.tokenizers.options import DictionaryOptions
from causerie.models.packed import Packed
from causerie.runtime.files import beside

log = logging.getLogger(__name__)


class ScratchOptions(GeneratorOptions):
    """Replies"""

    dictionary: DictionaryOptions = DictionaryOptions()


class ScratchAgent(GeneratorAgent):
    options: ScratchOptions = ScratchOptions()
    tokenizer: Tokenizer
    _advice_on_unknown_tokens = "A model trained with --dict-tokenizer bytelevelbpe can read any text."

    def __init__(self, options: ScratchOptions, tokenizer: Tokenizer) -> None:
        self.options = options
        super().__init__(options, tokenizer.with_special(self._special_tokens()))

    @classmethod
    def create(cls, options: ScratchOptions, corpora_of: CorporaOfSplit) -> Self:
        return cls(options, obtain_tokenizer(options.dictionary, corpora_of))

    @classmethod
    def restore(cls, options: ScratchOptions, state: State) -> Self:
        tokenizer = restore_tokenizer(state["tokenizer"])
        if options.dictionary.file:
            _check_same_dictionary(Path(options.dictionary.file), options.dictionary, tokenizer)
        agent = cls(options, tokenizer)
        agent.load_state_dict(state)
        return agent

    def state_dict(self) -> State:
        return {"tokenizer": self.tokenizer.state_dict(), "network": self.network.state_dict()}

    def load_state_dict(self, state: State) -> None:
        tokenizer, weights = unpack(state, "tokenizer", "network")
        added = len(self.tokenizer) - len(tokenizer["counts"])
        if added:
            log.info("Added %d special token(s) to the dictionary; the old tokens keep their weights.", added)
            fresh = self.network.state_dict()
            weights = {name: torch.cat([old, fresh.get(name, old)[len(old) :].cpu()]) for name, old in weights.items()}
        self._load_weights(weights)

    def write_readable_copies(self, model_file: Path) -> None:
        copy, given = beside(model_file, ".dict"), self.options.dictionary.file
        if not (given and Path(given).resolve() == copy.resolve()):
            write_dictionary(copy, self.tokenizer, is_copy=True)

    def _special_tokens(self) -> Sequence[str]:
        return self.options.dictionary.special_tokens

    def _targets(self, labels: Packed) -> Tensor:
        # A label may spell out the padding or start token, which a network can never say.
        return labels.tokens.masked_fill(labels.tokens < END, UNKNOWN)


def _check_same_dictionary(path: Path, options: DictionaryOptions, own: Tokenizer) -> None:
    if not path.exists():
        raise UserError(f"--dict-file {path} does not exist. Drop the flag: a saved model carries its dictionary.")
    given = read_dictionary(path, replace(options, special_tokens=())).with_special(own.special)
    if given.text_tokens != own.text_tokens:
        raise UserError(
            f"--dict-file {path} ({len(given)} tokens, fingerprint {given.fingerprint[:8]}) is not the dictionary "
            f"that the model was trained with ({len(own)} tokens, fingerprint {own.fingerprint[:8]}). "
            "Drop the flag: a saved model carries its dictionary."
        )
