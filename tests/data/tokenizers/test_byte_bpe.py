from functools import cache

import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from causerie.core.reserved import UNKNOWN
from causerie.data.tokenizers.byte_bpe import ByteBpeTokenizer
from causerie.data.tokenizers.options import DictionaryOptions

TEXTS = ["the cat's  hat\n\n is   the cat's", "hat is 你好 42 !! __end__  "] * 3
PIECES = ["the", "cat", "'s", " ", "  ", "\n", "\t", "\xa0", "\x1c", "\x85", "!", "42", "你好", "👍", "__end__"]
texts = st.text() | st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@cache
def trained(prefix, size=300):
    options = DictionaryOptions(tokenizer="bytelevelbpe", max_tokens=size, bpe_add_prefix_space=prefix)
    return ByteBpeTokenizer.train(TEXTS, options)


@given(texts)
def test_any_text_decodes_to_itself(text):
    ids = trained(False).encode(text)
    assert all(number > UNKNOWN for number in ids)
    assert trained(False).decode(ids) == text
    assert trained(True).decode(trained(True).encode(text)) == text.removeprefix(" ")


@given(texts, st.booleans())
def test_encoding_word_by_word_equals_the_librarys(text, prefix):
    ours = trained(prefix)
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE(ours.ids, ours.merges))
    theirs.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=prefix)
    assert ours.encode(text) == theirs.encode(text).ids


def test_training_merges_common_words_within_the_size():
    assert trained(True).tokenize("the cat") == ["Ġthe", "Ġcat"]
    assert len(trained(True, 265)) == 265


def test_special_tokens_decode_verbatim():
    tokenizer = trained(False).with_special(["<é b>"])
    assert tokenizer.encode("<é b>") == [len(tokenizer) - 1]
    assert tokenizer.decode(tokenizer.encode("é<é b> cat")) == "é<é b> cat"
