import shutil

import numpy as np
import pytest

from causerie.data.cache import WORTH_CACHING, cached
from causerie.data.corpus_builder import build_corpus
from causerie.data.history import DelimitedHistoryOptions, DelimitedLayout
from causerie.data.token_store import TokenStore
from causerie.data.tokenizers.words import WordTokenizer

VALUES = {"numbers": list(range(100)), "nothing": []}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CAUSERIE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def fetch(key="key", **how):
    """Whether the arrays had to be built."""
    built = []

    def build():
        built.append(True)
        return {name: np.array(values) for name, values in VALUES.items()}

    assert {name: array.tolist() for name, array in cached("kind", key, build, **how).items()} == VALUES
    return bool(built)


def test_a_hit_equals_a_miss():
    assert [fetch(), fetch(), fetch("other")] == [True, False, True]


@pytest.mark.parametrize("keep", [False, lambda arrays: False])
def test_small_results_leave_no_litter(folder, keep):
    assert fetch(keep=keep)
    assert not folder.exists()


@pytest.mark.parametrize(("name", "size"), [("numbers.npy", 0), ("numbers.npy", 200), ("contents.json", 3)])
def test_a_damaged_entry_is_built_again(folder, caplog, name, size):
    fetch()
    (path,) = folder.rglob(name)
    path.write_bytes(path.read_bytes()[:size])
    assert [fetch(), fetch()] == [True, False]
    assert "damaged" in caplog.text


def test_a_damaged_entry_that_cannot_be_removed_is_passed_over(folder, monkeypatch):
    fetch()
    next(folder.rglob("numbers.npy")).write_bytes(b"")
    monkeypatch.setattr(shutil, "rmtree", lambda *_, **__: None)
    assert fetch()


def test_an_unwritable_folder_costs_only_time(folder, caplog):
    folder.write_text("a file in the way")
    assert [fetch(), fetch()] == [True, True]
    assert caplog.text.count("Set CAUSERIE_CACHE") == 1


def test_tokens_are_keyed_by_data_tokenizer_and_layout(folder):
    def first_entry(text="a", words="ab\n", **options):
        corpus = build_corpus("t", [{"text": text, "labels": ["b"]}] * WORTH_CACHING)
        tokenizer = WordTokenizer(kind="re", counts=dict.fromkeys(words, 1))
        store = TokenStore.of_corpus(corpus, DelimitedLayout(tokenizer, DelimitedHistoryOptions(**options)))
        return store.entries[0].tolist(), len(list((folder / "tokens").iterdir()))

    assert first_entry() == first_entry(text_truncate=3) == ([4, 6], 1)
    assert first_entry(text="b") == ([5, 6], 2)
    assert first_entry(words="\nba") == ([6, 4], 3)
    assert first_entry(delimiter="b") == ([4, 5], 4)
