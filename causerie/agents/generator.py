"""Agents that write their replies token by token. A subclass supplies the network."""

import logging
import random
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from causerie.agents.trainable import Loss, TrainableAgent
from causerie.core.batch import Batch, Column, Replies
from causerie.core.errors import UserError
from causerie.core.fingerprint import derive_seed
from causerie.core.message import Message
from causerie.core.metrics import Perplexity
from causerie.core.notices import warn_once
from causerie.core.options import RunOptions, option
from causerie.core.reserved import END, UNKNOWN
from causerie.core.stateful import State, unpack
from causerie.data.batching import Packing
from causerie.data.corpus import Corpus
from causerie.data.history import HistoryOptions
from causerie.data.tokenizers.base import Tokenizer
from causerie.data.tokenizers.dictionary import (
    CorporaOfSplit,
    obtain_tokenizer,
    read_dictionary,
    restore_tokenizer,
    write_dictionary,
)
from causerie.data.tokenizers.options import DictionaryOptions
from causerie.data.vectorizer import Example, Vectorizer
from causerie.models.head import TokenLosses
from causerie.models.linear import lay_out_for_one_row
from causerie.models.network import GeneratorNetwork
from causerie.models.options import DecodingOptions
from causerie.models.packed import Packed
from causerie.models.ranking import mean_label_losses
from causerie.models.search import Request, Search
from causerie.runtime.device import choose_placement
from causerie.runtime.files import beside
from causerie.runtime.options import DeviceOptions

log = logging.getLogger(__name__)

# The longest reply when --label-truncate sets no limit.
_LONGEST_REPLY = 256
_NOTABLE_UNKNOWN_SHARE = 0.05


class GeneratorOptions(RunOptions):
    """Replies"""

    skip_generation: bool | None = option(
        None, help="Measure the loss without writing replies. Default: only in validations that need no text."
    )
    rank_candidates: bool = option(False, "-rc", help="Rank each example's candidates by their mean token loss.")
    decoding: DecodingOptions = DecodingOptions()
    history: HistoryOptions = HistoryOptions()
    dictionary: DictionaryOptions = DictionaryOptions()
    device: DeviceOptions = DeviceOptions()


class Scores(NamedTuple):
    """How well a network predicts a batch's labels. The last two fields are those of `Loss`."""

    tokens: TokenLosses
    columns: dict[str, Column]
    penalty: Tensor | None = None
    side_inputs: Any = None


def seed_of(batch: Batch) -> int:
    """A chat brings no seed, so its replies vary."""
    return random.getrandbits(63) if batch.seed is None else batch.seed


class GeneratorAgent(TrainableAgent):
    options: GeneratorOptions = GeneratorOptions()
    network: GeneratorNetwork[Any]
    training_defaults: ClassVar[Mapping[str, Any]] = {"validation_metric": "ppl"}
    _largest_kept_megabytes: ClassVar[int] = 1024

    def __init__(self, options: GeneratorOptions, tokenizer: Tokenizer) -> None:
        super().__init__(options)
        self.tokenizer = tokenizer.with_special(self._special_tokens())
        self.placement = choose_placement(options.device, self._largest_kept_megabytes)
        self.vectorizer = self.build_vectorizer()
        self.network = self.build_network().to(self.placement.device)

    @abstractmethod
    def build_network(self) -> GeneratorNetwork[Any]:
        """A new network for `self.options` and `self.tokenizer`."""

    @abstractmethod
    def build_vectorizer(self) -> Vectorizer: ...

    @classmethod
    def create(cls, options: GeneratorOptions, corpora_of: CorporaOfSplit) -> Self:
        return cls(options, obtain_tokenizer(options.dictionary, corpora_of))

    @classmethod
    def restore(cls, options: GeneratorOptions, state: State) -> Self:
        tokenizer = restore_tokenizer(state["tokenizer"])
        if options.dictionary.file:
            _check_same_dictionary(Path(options.dictionary.file), options.dictionary, tokenizer)
        agent = cls(options, tokenizer)
        agent.load_state_dict(state)
        return agent

    def packing(self, corpus: Corpus, training: bool) -> Packing:
        if self.options.history.use_reply == "model":
            if training:
                raise UserError("--use-reply model needs replies, which training does not write. Use it in eval_model.")
            return Packing.by_episode(corpus)
        store = self.vectorizer.framed(corpus).store
        if (share := store.unknown_tokens / max(1, store.text_tokens)) > _NOTABLE_UNKNOWN_SHARE:
            warn_once(
                f"{share:.0%} of the tokens in {corpus.name} are not in the dictionary. "
                "A model trained with --dict-tokenizer bytelevelbpe can read any text."
            )
        return self.vectorizer.packing(corpus, training)

    def count_targets(self, batch: Batch) -> int:
        return sum(len(example.label) for example in self.vectorizer.examples(batch))

    def loss(self, batch: Batch) -> Loss:
        self.network.train()
        examples = self._examples(batch)
        with self.placement.autocast():
            tokens, columns, penalty, side_inputs = self._score_labels(examples)
        replies = replace(self._replies(examples, [{} for _ in examples], columns), token_margins=tokens.margins)
        return Loss(tokens.total, replies.label_tokens, replies, penalty, side_inputs)

    def act(self) -> Message:
        lay_out_for_one_row(self.network.head.weight)
        return super().act()

    def batch_act(self, batch: Batch) -> Replies:
        if self.options.history.use_reply == "model" and isinstance(batch.sources[0], Corpus):
            return self._act_in_turn(batch)
        if self.network.training:
            self.network.eval()
        examples = self._examples(batch)
        fields: list[dict[str, Any]] = [{} for _ in examples]
        columns: dict[str, Column] = {}
        skip = self.options.skip_generation
        generate = batch.wants_text if skip is None else not skip
        with torch.inference_mode(), self.placement.autocast():
            if any(len(example.label) for example in examples):
                columns |= self._score_labels(examples).columns
            if self.options.rank_candidates or generate:
                memory = self._encode(examples)
            if generate:
                columns |= self._generate(batch, examples, memory, fields)
            if self.options.rank_candidates:
                self._rank_candidates(batch, memory, fields)
        return self._replies(examples, fields, columns)

    def state_dict(self) -> State:
        return {"tokenizer": self.tokenizer.state_dict(), "network": self.network.state_dict()}

    def write_readable_copies(self, model_file: Path) -> None:
        copy, given = beside(model_file, ".dict"), self.options.dictionary.file
        if not (given and Path(given).resolve() == copy.resolve()):
            write_dictionary(copy, self.tokenizer, is_copy=True)

    def load_state_dict(self, state: State) -> None:
        tokenizer, weights = unpack(state, "tokenizer", "network")
        added = len(self.tokenizer) - len(tokenizer["counts"])
        if added:
            log.info("Added %d special token(s) to the dictionary; the old tokens keep their weights.", added)
            fresh = self.network.state_dict()
            weights = {name: torch.cat([old, fresh[name][len(old) :].cpu()]) for name, old in weights.items()}
        self.network.load_state_dict(weights)

    def _special_tokens(self) -> Sequence[str]:
        return self.options.dictionary.special_tokens

    def _remembered_reply(self, reply: Message) -> str | None:
        own = self.options.history.use_reply == "model"
        return reply.get("text") if own else super()._remembered_reply(reply)

    def _pack(self, sequences: Sequence[np.ndarray], *, fill: bool = False) -> Packed:
        return Packed.of(sequences, self.placement.device, fill=fill)

    def _examples(self, batch: Batch) -> list[Example]:
        return self.vectorizer.examples(batch)

    def _pack_contexts(self, examples: Sequence[Example]) -> Packed:
        return self._pack([example.context for example in examples], fill=True)

    def _encode(self, examples: Sequence[Example]) -> Any:
        return self.network.encode(self._pack_contexts(examples))

    def _label_states(self, examples: Sequence[Example], labels: Packed) -> Tensor:
        """The (tokens, hidden) states that predict `labels`."""
        return self.network.decode(self._encode(examples), labels)

    def _context_tokens(self, examples: Sequence[Example]) -> int:
        return sum(len(example.context) for example in examples)

    def _score_labels(self, examples: Sequence[Example]) -> Scores:
        labels = self._pack([example.label for example in examples])
        return self._score_states(self._label_states(examples, labels), labels)

    def _score_states(self, states: Tensor, labels: Packed) -> Scores:
        # A label may spell out the padding or start token, which a network can never say.
        targets = labels.tokens.masked_fill(labels.tokens < END, UNKNOWN)
        tokens = self.network.head.cross_entropy(states, targets)
        row_losses, row_hits = labels.sum_rows(tokens.losses), labels.sum_rows(tokens.correct.float())
        has_label = labels.lengths.clamp(max=1)
        columns = {
            "loss": Column(row_losses, labels.lengths),
            "ppl": Column(row_losses, labels.lengths, Perplexity),
            "token_acc": Column(row_hits, labels.lengths),
            "token_em": Column((row_hits == labels.mask.sum(1)) & labels.mask[:, 0], has_label),
        }
        return Scores(tokens, columns)

    def _generate(
        self, batch: Batch, examples: Sequence[Example], memory: Any, fields: Sequence[dict[str, Any]]
    ) -> dict[str, Column]:
        decoding = self.options.decoding
        requests = [Request() for _ in examples]
        if decoding.samples:
            seed = seed_of(batch)
            requests = [Request(derive_seed(seed, *row)) for row in batch.rows]
        if decoding.context_block_ngram:
            whole = decoding.block_full_context
            contexts = ((self.vectorizer.whole_context(e) if whole else e.context).copy() for e in examples)
            requests = [Request(request.seed, context) for request, context in zip(requests, contexts, strict=True)]
        found = Search(self.network, memory, requests, decoding, self.max_reply_tokens).run()
        for own, hypotheses in zip(fields, found, strict=True):
            beams = [(self.tokenizer.decode(tokens), score) for tokens, score in hypotheses]
            own.update(text=beams[0][0], beam_texts=beams)
        lengths = np.array([len(hypotheses[0].tokens) + 2 for hypotheses in found])
        return {"gen_n_toks": Column(lengths, np.ones_like(lengths))}

    @property
    def max_reply_tokens(self) -> int:
        return self.options.history.label_truncate or _LONGEST_REPLY

    def _rank_candidates(self, batch: Batch, memory: Any, fields: Sequence[dict[str, Any]]) -> None:
        for row, (message, own) in enumerate(zip(batch.messages, fields, strict=True)):
            candidates = message.label_candidates
            if not candidates:
                warn_once("--rank-candidates is on, but some examples have no label_candidates to rank.")
                continue
            losses = mean_label_losses(self.network, memory, row, [self.vectorizer.label(text) for text in candidates])
            own["text_candidates"] = [candidates[index] for index in losses.argsort(stable=True).tolist()]

    def _replies(
        self, examples: Sequence[Example], fields: Sequence[Mapping[str, Any]], columns: Mapping[str, Column]
    ) -> Replies:
        sizes = np.array([(len(e.context), e.context_tokens_cut, len(e.label), e.label_tokens_cut) for e in examples])
        context, context_cut, label, label_cut = sizes.T
        every, labelled = np.ones_like(context), np.minimum(label, 1)
        truncation = {
            "clen": Column(context + context_cut, every),
            "ctrunc": Column(context_cut > 0, every),
            "ctrunclen": Column(context_cut, every),
            "llen": Column(label + label_cut, labelled),
            "ltrunc": Column(label_cut > 0, labelled),
            "ltrunclen": Column(label_cut, labelled),
        }
        return Replies(self.id, fields, {**truncation, **columns}, self._context_tokens(examples), int(label.sum()))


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
