"""What a model makes of words, for probing."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from causerie.data.tokenizers.base import Codec

if TYPE_CHECKING:
    from torch import Tensor

States = Callable[[Sequence[str]], "Tensor"]


class Lexicon(NamedTuple):
    words: Iterable[str]
    """Those that have a row to themselves, the commoner ones first. It may be read only once."""
    spell: Callable[[str], Sequence[int]]
    """A word's rows in the table. None of them, if the model does not know it."""
    table: "Tensor"
    states: States
    """From sentences to a vector for each."""

    @classmethod
    def of_tokens(cls, tokenizer: Codec, table: "Tensor", states: States) -> Self:
        return cls._of_pieces(tokenizer.encode, tokenizer.decode, {tokenizer.unknown}, table[: len(tokenizer)], states)

    @classmethod
    def of_pretrained(cls, tokenizer: Any, table: "Tensor", states: States) -> Self:
        """For a tokenizer of transformers."""

        def encode(text: str) -> list[int]:
            return tokenizer.encode(text, add_special_tokens=False)

        return cls._of_pieces(encode, tokenizer.decode, {tokenizer.unk_token_id}, table[: len(tokenizer)], states)

    @classmethod
    def _of_pieces(
        cls,
        encode: Callable[[str], list[int]],
        decode: Callable[[list[int]], str],
        unknown: set[int],
        table: "Tensor",
        states: States,
    ) -> Self:
        def spell(word: str) -> list[int]:
            # Byte-level tokenizers spell a word with the space before it, which may also be a piece of its own.
            pieces = encode(f" {word}")
            return [piece for piece in pieces if decode([piece]).strip()] if unknown.isdisjoint(pieces) else []

        spellings = ((row, decode([row]).strip()) for row in range(len(table)))
        words = (text for row, text in spellings if text.isalpha() and len(text) > 1 and spell(text) == [row])
        return cls(words, spell, table, states)
