"""How a conversation is laid out as the tokens that a model reads."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from causerie.core.dialog import Turn
from causerie.core.flag import Scope
from causerie.core.options import Options, option
from causerie.data.tokenizers.base import Tokenizer

PERSON_TOKENS = ("__p1__", "__p2__")


class HistoryOptions(Options):
    """History"""

    truncate: int | None = option(
        None,
        "-tr",
        limit=True,
        scope=Scope.COMMAND,
        implies=lambda tokens: {"text_truncate": tokens, "label_truncate": tokens},
        help="Sets both --text-truncate and --label-truncate.",
    )
    text_truncate: int | None = option(128, limit=True, help="Most tokens of context; the oldest go first.")
    label_truncate: int | None = option(
        64, limit=True, help="Most tokens of a label or a reply, its end token included."
    )
    history_size: int | None = option(None, "-histsz", limit=True, help="Most utterances of context.")
    pin_persona: bool = option(
        True, help="Keep persona and system text when history is cut. false gives ParlAI's behaviour."
    )
    use_reply: Literal["label", "model", "none"] = option(
        "label", help="What history records as the model's earlier turns. label falls back on its own reply."
    )


class DelimitedHistoryOptions(HistoryOptions):
    """History"""

    delimiter: str = option("\n", help="Text between utterances.")
    person_tokens: bool = option(False, "-pt", help="Start the partner's turns with __p1__, the model's with __p2__.")
    add_p1_after_newln: bool = option(
        False, needs=("person_tokens", None), help="Put __p1__ before the last line of a turn."
    )
    split_lines: bool = option(False, help="Count each line of the partner's text as an utterance.")
    history_reversed: bool = option(False, help="Reverse the tokens of the context.")
    history_add_global_end_token: str | None = option(None, help="Any value closes the context with the end token.")


class Entry(NamedTuple):
    """One utterance of history: a text between tokens of the layout's own."""

    text: str
    prefix: Sequence[int] = ()
    suffix: Sequence[int] = ()


class Layout(ABC):
    trailing_tokens = 0
    """How much of the last entry's suffix is left off a context."""

    def __init__(self, tokenizer: Tokenizer, options: HistoryOptions) -> None:
        self.tokenizer = tokenizer
        self.options = options

    @abstractmethod
    def pinned_entry(self, pinned: str) -> Entry: ...

    @abstractmethod
    def turn_entries(self, turn: Turn, previous: Turn | None) -> list[Entry]: ...

    def key(self) -> list[Any]:
        """Everything that decides the tokens before truncation."""
        options = self.options
        return [type(self).__name__, self.tokenizer.fingerprint, options.pin_persona, options.use_reply == "none"]

    def render(self, pinned: str, turns: Sequence[Turn]) -> tuple[Entry, list[list[Entry]]]:
        """The entry that outlives truncation, and the entries of each turn."""
        if pinned and not self.options.pin_persona and turns and not turns[0].own:
            pinned, turns = "", [Turn(f"{pinned}\n{turns[0].text}", False), *turns[1:]]
        forget_own = self.options.use_reply == "none"
        entries: list[list[Entry]] = []
        previous = None
        for turn in turns:
            if turn.own and forget_own:
                entries.append([])
            else:
                entries.append(self.turn_entries(turn, previous))
                previous = turn
        return self.pinned_entry(pinned), entries


class DelimitedLayout(Layout):
    """ParlAI's layout for encoder-decoder models: utterances with a delimiter between them."""

    options: DelimitedHistoryOptions

    def __init__(self, tokenizer: Tokenizer, options: DelimitedHistoryOptions) -> None:
        super().__init__(tokenizer, options)
        self._delimiter = tokenizer.encode(options.delimiter)
        self._newline = tokenizer.encode("\n")
        self.trailing_tokens = len(self._delimiter)

    def key(self) -> list[Any]:
        options = self.options
        return [*super().key(), self._delimiter, options.person_tokens, options.add_p1_after_newln, options.split_lines]

    def pinned_entry(self, pinned: str) -> Entry:
        return Entry(pinned, (), self._newline if pinned else ())

    def turn_entries(self, turn: Turn, previous: Turn | None) -> list[Entry]:
        options = self.options
        texts = turn.text.split("\n") if options.split_lines and not turn.own else [turn.text]
        if options.person_tokens:
            if not options.pin_persona:
                # ParlAI repeats the whole turn for each of its lines here, and its models were trained so.
                texts = [turn.text] * len(texts)
            texts = [self._name_speaker(text, turn.own) for text in texts]
        return [Entry(text, (), self._delimiter) for text in texts]

    def _name_speaker(self, text: str, own: bool) -> str:
        last_line = text.rfind("\n") + 1 if self.options.add_p1_after_newln and not own else 0
        return f"{text[:last_line]}{PERSON_TOKENS[own]} {text[last_line:]}"
