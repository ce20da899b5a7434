import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from causerie.core.errors import UserError
from causerie.scoring.definitions import definitions_for
from causerie.scoring.overlap import normalise, sentence_bleu
from causerie.scoring.scorer import Scorer, uses_word_vectors
from causerie.scoring.selection import ALWAYS_ON, GROUPS, select_metrics
from causerie.teachers.training_text import TrainingText

sentences = st.lists(st.sampled_from(["cat", "dog", "sat", "ran", "The", "on", "!"]), max_size=9).map(" ".join)


def scorer(*names):
    return Scorer(names, TrainingText())


def scores(text, *references):
    marks = scorer("bleu", "rouge", "distinct").score({"text": text}, references)
    return {name: metric.value() for name, metric in marks.items()}


def test_every_metric_equals_parlais(parlai_reference):
    rows = [json.loads(line) for line in (parlai_reference / "metrics.jsonl").read_bytes().splitlines()]
    assert len(rows) == 200
    for row in rows:
        guess, labels = row.pop("guess"), row.pop("labels")
        assert normalise(guess) == row.pop("normalized_guess")
        ours = scores(guess, *labels)
        assert {name: ours[name] for name in row} == pytest.approx(row, rel=1e-9, abs=1e-20), (guess, labels)


def test_values_worked_out_by_hand():
    # Normalised: "cat sat on mat" against "cat sat down on mat".
    ours = scores("The cat sat on a mat!", "A cat sat down on the mat.")
    brevity = math.exp(1 - 5 / 4)
    expected = {"accuracy": 0, "precision": 1, "recall": 4 / 5, "f1": 8 / 9, "bleu-1": brevity}
    expected |= {"bleu-2": brevity * math.sqrt(2 / 3), "rouge_1": 4 / 5, "rouge_2": 2 / 4, "rouge_L": 4 / 5}
    assert {name: ours[name] for name in expected} == pytest.approx(expected)


def test_the_best_reference_counts():
    assert scores("Hello, there", "bye", "hello there!")["accuracy"] == 1
    ours = scores("red fox", "red", "red fox ran far")
    assert (ours["precision"], ours["recall"], ours["f1"]) == pytest.approx((1, 1, 2 / 3))


def test_rouge_stems_and_only_rouge_l_minds_order():
    ours = scores("dogs jumping", "jumped dog")
    assert (ours["f1"], ours["rouge_1"], ours["rouge_2"], ours["rouge_L"]) == (0, 1, 0, 0.5)


def test_distinct_within_and_between_replies():
    first, second = (scorer("distinct").score({"text": text}, ["x"]) for text in ("go go go now", "go home"))
    assert (first["intradistinct-1"] + second["intradistinct-1"]).value() == (2 / 4 + 1) / 2
    assert (first["interdistinct-1"] + second["interdistinct-1"]).value() == 3 / 6
    assert (first["interdistinct-2"] + second["interdistinct-2"]).value() == 3 / 4


@pytest.mark.parametrize(("rank", "hits"), [(1, [1, 1, 1, 1]), (5, [0, 1, 1, 1]), (6, [0, 0, 1, 1]), (101, [0] * 4)])
def test_hits_at_k(rank, hits):
    marks = scorer().score({"text_candidates": ["wrong"] * (rank - 1) + ["Right!"]}, ["right"])
    assert {name: mark.value() for name, mark in marks.items()} == {
        f"hits@{k}": hit for k, hit in zip((1, 5, 10, 100), hits, strict=True)
    }


@given(sentences, st.lists(sentences, min_size=1, max_size=3), st.integers(1, 4))
def test_bleu_equals_nltks(reply, references, order):
    from nltk.translate import bleu_score

    theirs = bleu_score.sentence_bleu(
        [normalise(reference).split(" ") for reference in references],
        normalise(reply).split(" "),
        weights=[1 / order] * order,
        smoothing_function=bleu_score.SmoothingFunction(epsilon=1e-12).method1,
    )
    assert sentence_bleu(reply, references, order) == pytest.approx(theirs, rel=1e-9, abs=0)


@given(st.text(), st.text())
def test_any_text_scores_between_zero_and_one(reply, reference):
    assert all(0 <= value <= 1 for value in scores(reply, reference).values())


def test_metrics_are_chosen_by_name_and_group():
    assert select_metrics(["default"]) == {"bleu-4"}
    assert select_metrics(["bleu", "ROUGE-l", "ppl"]) == {"bleu-1", "bleu-2", "bleu-3", "bleu-4", "rouge_L"}
    assert set(scorer("rouge_2").score({"text": "x"}, ["x"])) == {"accuracy", "precision", "recall", "f1", "rouge_2"}
    with pytest.raises(UserError, match=r"--metrics has no 'roug'.*Did you mean rouge"):
        select_metrics(["roug"])


def test_the_total_brings_its_parts_and_nothing_else():
    parts = {f"dist_{n}_ratio" for n in "123"} | {f"intra_dist_{n}" for n in "123"} | {"response_length"}
    parts |= {f"word_entropy_{n}" for n in ("uni", "bi", "tri")}
    parts |= {f"embed_{kind}" for kind in ("avg", "greedy", "extrema", "coh")}
    assert select_metrics(["total_metric"]) == {"total_metric", *parts}
    assert select_metrics(["total_metric"]) < select_metrics(["curriculum"]) < select_metrics(["all"])


def test_which_metrics_use_word_vectors():
    assert all(uses_word_vectors([name]) for name in ("all", "curriculum", "total_metric", "human_embed_coh"))
    assert not uses_word_vectors(["default", "rouge", "dist", "entropy", "response_length"])


def test_every_metric_is_defined():
    names = {*GROUPS["all"], *ALWAYS_ON}
    assert set(definitions_for(f"task/{name}" for name in [*names, "home-made"])) == names
