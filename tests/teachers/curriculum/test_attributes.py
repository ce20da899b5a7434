import csv
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from causerie import Batch, ScoreDifficulty, TrainModel, create_agent, create_teacher
from causerie.scoring.text_difficulty import Utterances
from causerie.scoring.word_vectors import WordVectors
from tests.support.runs import quick_options
from tests.support.tiny import as_flags

MATRIX = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
VECTORS = WordVectors({word: row for row, word in enumerate("abcdef")}, MATRIX, "for a test", "0")
sentences = st.lists(st.sampled_from("abcdefXY"), max_size=6).map(" ".join)


def of_responses(*responses, others=()):
    return Utterances([""] * len(responses), responses, [""] * len(responses), others)


def test_specificity():
    middle = math.log(2) / math.log(4)
    assert of_responses("a", "A b b", "a b c", "a", "").specificity() == pytest.approx(
        [0, 2 * middle / 3, (middle + 1) / 3, 0, 1]
    )
    assert of_responses("a", "b").specificity().tolist() == [0, 0]
    assert of_responses("a", "b", others=["b"]).specificity().tolist() == [1, 0]


def test_repetitiveness():
    assert of_responses("a b c", "a b A a", "").repetitiveness().tolist() == [0, 0.5, 0]


@given(st.lists(st.tuples(sentences, sentences), min_size=2, max_size=8))
def test_relatedness_and_continuity_follow_their_definition(pairs):
    neighbours, responses = zip(*pairs, strict=True)
    counts = Counter(" ".join(responses).split())
    assume(counts)

    def mean_vector(text):
        known = [word for word in text.split() if word in VECTORS.index]
        weights = [1e-4 / (1e-4 + counts.get(word, min(counts.values())) / counts.total()) for word in known]
        rows = [MATRIX[VECTORS.index[word]].astype(float) * weight for word, weight in zip(known, weights, strict=True)]
        return np.mean(rows, 0) if rows else np.zeros(4)

    _, strengths, directions = np.linalg.svd([mean_vector(text) for text in responses])
    assume(strengths[1] > 1e-3 * strengths[0])
    expected = []
    for pair in pairs:
        first, second = (vector - vector @ directions[0] * directions[0] for vector in map(mean_vector, pair))
        lengths = np.linalg.norm(first) * np.linalg.norm(second)
        expected.append(-first @ second / lengths if lengths else 1)
    blank = [""] * len(pairs)
    assert Utterances(neighbours, responses, blank).relatedness(VECTORS) == pytest.approx(expected, abs=1e-5)
    assert Utterances(blank, responses, neighbours).continuity(VECTORS) == pytest.approx(expected, abs=1e-5)


def test_the_query_is_the_last_line_and_what_follows_is_the_next_text(tmp_path):
    (tmp_path / "vectors.txt").write_text("a 9 0 0\nb 0 1 0\nc 0 0 1\n__silence__ 0 1 0\n")
    (tmp_path / "data.txt").write_text(
        "text:__SILENCE__\tlabels:b\ntext:b\tlabels:c\ntext:b\\nc\tlabels:c\tepisode_done:True\n"
        "text:c\tlabels:b\tnext_utterance:b\tepisode_done:True\ntext:a\tlabels:a\tepisode_done:True\n"
    )
    (scores,) = ScoreDifficulty.main(
        task=tmp_path / "data.txt", subtasks="lastuttsim:post_sim", word_vectors=tmp_path / "vectors.txt"
    ).values()
    assert scores["lastuttsim"] == pytest.approx([1, 0, -1, 0, 1], abs=1e-6)
    assert scores["post_sim"] == pytest.approx([-1, -math.sqrt(0.5), 1, -1, 1], abs=1e-6)


@pytest.mark.parametrize("model", ["seq2seq", "transformer/decoder"])
def test_trap_12_confidence_is_each_examples_own_loss(model, tiny_task, tmp_path):
    TrainModel.main(**quick_options(tiny_task, model), dropout=0.3, tstep=5, model_file=tmp_path / "model")
    (scores,) = ScoreDifficulty.main(**tiny_task, curriculum="confidence", model_file=tmp_path / "model").values()
    agent = create_agent(model_file=tmp_path / "model", skip_generation=True)
    (corpus,) = create_teacher(**tiny_task).corpora
    rows = range(0, len(corpus), 9)
    alone = [agent.batch_act(Batch.of([corpus.dialog(row)])).messages[0]["metrics"]["loss"].value() for row in rows]
    assert scores["confidence"][rows] == pytest.approx(alone, abs=1e-4)


def test_the_command_shows_both_ends_and_writes_every_score(tmp_path, run):
    (tmp_path / "chats.csv").write_text("question,answer,level\nq1,no no no no,2\nq2,a b c d,0.5\nq3,a b a c,7\n")
    (tmp_path / "mine.py").write_text("def size(dialog, reply):\n    return len(dialog.turns[-1].text + reply.text)\n")
    attributes = ["repetitiveness", "level", f"{tmp_path / 'mine.py'}:size"]
    flags = ["--keep-fields", "level", "--curriculum", ",".join(attributes), "--outfile", tmp_path / "out.tsv", "-n", 1]
    status, out, _ = run("score_difficulty", "-t", tmp_path / "chats.csv", *flags)
    assert status == 0 and "easiest   0.000  q2" in out and "hardest   7.000  q3" in out
    with open(tmp_path / "out.tsv", newline="") as file:
        rows = list(csv.DictReader(file, dialect="excel-tab"))
    assert [[float(row[name]) for name in attributes] for row in rows] == [[0.75, 2, 13], [0, 0.5, 9], [0.25, 7, 9]]


def test_the_command_trains_a_model_for_confidence(tiny_task, tmp_path, run):
    flags = [*as_flags(tiny_task), "-m", "seq2seq", "--confidence-train-steps", 2, "--outfile", tmp_path / "out.tsv"]
    status, out, _ = run("score_difficulty", *flags)
    assert status == 0 and "(seq2seq, 2 updates" in out and "Word vectors: fitted" in out
    assert (tmp_path / "out.tsv").read_text().splitlines()[0].endswith("continuity\tconfidence")


@pytest.mark.parametrize(
    ("lines", "attribute", "message"),
    [
        (["level:1", "level:high"], "level", "is 'high' for example 2"),
        (["level:1", "level:nan"], "level", "must be a finite number"),
        (["level:1", "other:2"], "level", "example 2"),
        (["level:1"], "levle", "Did you mean level?"),
        (["level:1"], "specifity", "Did you mean specificity?"),
        (["level:1"], "math:sqrt", "function(dialog, reply)"),
        (["level:1"], "tasks", "Tasks have no scores"),
    ],
)
def test_bad_attributes(lines, attribute, message, tmp_path, run):
    (tmp_path / "data.txt").write_text("".join(f"text:a\tlabels:b\t{line}\n" for line in lines))
    status, _, err = run("score_difficulty", "-t", tmp_path / "data.txt", "--curriculum", attribute)
    assert status == 2 and message in err
