import json
from collections import Counter

import pytest

from causerie import UserError, create_teacher
from causerie.data.corpus_builder import build_corpus
from causerie.data.sampled_candidates import SampledCorpus


def candidates(labels, count, seed=0):
    corpus = build_corpus("task", [{"text": "hi", "labels": each} for each in labels])
    sampled = SampledCorpus(corpus, count, seed, str.lower)
    sampled.check()
    return [sampled.message(row).label_candidates for row in range(len(sampled))]


def test_the_label_is_among_different_replies_at_any_place():
    labels = [f"reply {number % 30}" for number in range(400)]
    found = candidates(labels, 4)
    assert all(len(set(each)) == 4 and set(each) <= set(labels) for each in found)
    places = Counter(each.index(label) for each, label in zip(found, labels, strict=True))
    assert len(places) == 4 and min(places.values()) > 70
    assert found == candidates(labels, 4) != candidates(labels, 4, seed=1)


def test_no_wrong_answer_is_a_right_one():
    found = candidates([["Yes", "sure"], "yes", "sure", "no", None], 2)
    assert set(found[0]) == {"Yes", "no"}
    assert found[-1] == ()


def test_rare_replies_are_found_and_too_few_are_refused():
    labels = ["yes"] * 300 + ["no", "maybe"]
    assert {frozenset(each) for each in candidates(labels, 3)} == {frozenset(labels)}
    with pytest.raises(UserError, match="only 3 different replies"):
        candidates(labels, 4)


def test_the_report_and_its_file_say_that_they_are_sampled(run, tmp_path):
    path, report = tmp_path / "chats.txt", tmp_path / "report.json"
    path.write_text("".join(f"text:say word{n}\tlabels:word{n}\tepisode_done:True\n" for n in range(12)))
    command = ["eval_model", "-t", "fromfile", "-ffdp", path, "-m", "ir_baseline", "-rf", report]
    status, out, _ = run(*command, "--sampled-candidates", 5, "--candidate-seed", 3)
    saved = json.loads(report.read_text())
    assert status == 0 and "The candidates are sampled, 5 for each example with --candidate-seed 3" in out
    assert (saved["report"]["hits@1"], saved["report"]["sampled_cands"]) == (1, 5)
    assert "sampled" in saved["opt"]["candidates"] and "sampled_cands" in saved["opt"]["metric_definitions"]
    assert "sampled" not in run(*command)[1].replace(str(tmp_path), "")
    assert "does nothing without --sampled-candidates" in run(*command, "--candidate-seed", 3)[2]
    assert "--rank-candidates" in run(*command[:5], "-m", "seq2seq", "--sampled-candidates", 5)[2]
    assert "ranked none" in run(*command[:5], "-m", "repeat_query", "--sampled-candidates", 5)[2]


def test_scores_under_another_sample_are_not_comparable(tiny_task):
    samples = [{}, {"sampled_candidates": 2}, {"sampled_candidates": 2, "candidate_seed": 1}]
    assert len({create_teacher(**tiny_task, **sample, datatype="valid").fingerprint for sample in samples}) == 3
