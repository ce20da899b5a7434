import random

import numpy as np
import pytest

from causerie.scoring import ppmi
from causerie.scoring.word_stream import WordStream


def plain_ppmi(dialogs, words):
    counts = np.zeros((len(words), len(words)))
    for dialog in dialogs:
        run = " ".join(dialog).lower().split()
        for here, word in enumerate(run):
            for there, other in enumerate(run):
                if 1 <= abs(here - there) <= 5 and word in words and other in words:
                    counts[words.index(word), words.index(other)] += 1 / abs(here - there)
    neighbour_shares = counts.sum(0) ** 0.75 / (counts.sum(0) ** 0.75).sum()
    return np.log(np.maximum(counts / counts.sum(1, keepdims=True) / neighbour_shares, 1))


@pytest.mark.parametrize("most_words", [50_000, 6])
def test_a_small_text_gets_the_exact_factors_of_its_ppmi(most_words, monkeypatch):
    monkeypatch.setattr(ppmi, "_MOST_WORDS", most_words)
    generator = random.Random(0)
    dialogs = [[" ".join(generator.choices("abcdefghiJ", k=generator.randint(1, 4))) for _ in "xyz"] for _ in range(12)]
    words, vectors = ppmi.fit_vectors(WordStream.of(dialogs))
    assert len(words) == min(10, most_words)
    left, values, _ = np.linalg.svd(plain_ppmi(dialogs, words))
    assert vectors @ vectors.T == pytest.approx(left * values @ left.T, abs=1e-4)


def test_words_of_one_topic_lie_together_and_every_fit_is_the_same():
    generator = random.Random(0)
    topics = [[f"t{topic}w{word}" for word in range(20)] for topic in range(10)]
    stream = WordStream.of([" ".join(generator.choices(topic, k=12))] for topic in topics * 60)
    words, vectors = ppmi.fit_vectors(stream)
    assert vectors.shape == (200, 100)
    assert ppmi.fit_vectors(stream)[1].tobytes() == vectors.tobytes()
    closeness = vectors @ vectors.T
    np.fill_diagonal(closeness, -np.inf)
    assert [words[nearest][:2] for nearest in closeness.argmax(1)] == [word[:2] for word in words]


def test_one_word_turns_get_vectors_but_a_word_without_neighbours_does_not():
    words, _ = ppmi.fit_vectors(WordStream.of([["hi", "hello"], ["bye", "ciao"], ["alone"]]))
    assert words == ["hi", "hello", "bye", "ciao"]
    assert ppmi.fit_vectors(WordStream.of([]))[0] == []
