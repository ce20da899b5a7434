import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from causerie import ConvertData, EvalModel, TrainModel, UserError, create_teacher
from causerie.core.message import SILENCE
from causerie.data import sliding_windows
from causerie.data.corpus_builder import build_corpus
from causerie.data.exchanges import sides
from causerie.data.sliding_windows import slide_windows
from tests.support.dialog_files import messages_of


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def corpus_of(dialogs, label_turns="both", *, answers_silence=True):
    episodes = (
        [pair for pair in side if answers_silence or pair[0] != SILENCE]
        for dialog in dialogs
        for side in sides(dialog, label_turns, SILENCE)
    )
    messages = (
        {"text": heard, "labels": [said], "episode_done": number == len(episode)}
        for episode in episodes
        for number, (heard, said) in enumerate(episode, start=1)
    )
    return build_corpus("talk", messages)


def triples(corpus):
    assert corpus.num_episodes == len(corpus)
    return [(message.text, *message.labels, message.get("next_utterance")) for message in messages_of(corpus)]


def write_dialogs(name, *dialogs):
    """A dialog is a string with a letter for each utterance, an even number of them."""
    lines = (
        f"text:{dialog[turn]}\tlabels:{dialog[turn + 1]}\tepisode_done:{turn + 2 == len(dialog)}\n"
        for dialog in dialogs
        for turn in range(0, len(dialog), 2)
    )
    Path(name).write_text("".join(lines))
    return name


@pytest.mark.parametrize("label_turns", ["both", "secondspeaker"])
def test_windows_by_hand(label_turns):
    corpus = corpus_of([["A", "b  B\nb", "c", "d", "e", "f"], ["x", "y"]], label_turns)
    assert triples(slide_windows(corpus, 3, 1).corpus) == [
        ("a\nb b b\nc", "d", "e"),
        ("b b b\nc\nd", "e", "f"),
        ("c\nd\ne", "f", None),
        ("d\ne", "f", None),
        ("e", "f", None),
        ("x", "y", None),
    ]
    assert triples(slide_windows(corpus, 3, 4).corpus) == [
        ("a\nb b b\nc", "d", "e"),
        ("e", "f", None),
        ("x", "y", None),
    ]


@given(st.lists(st.integers(2, 9), max_size=4), st.integers(1, 4), st.integers(1, 5), st.booleans())
def test_a_dialog_given_from_both_sides_is_cut_once(lengths, turns, stride, answers_silence):
    dialogs = [[f"{number}.{turn}" for turn in range(length)] for number, length in enumerate(lengths)]
    expected = []
    for dialog in dialogs:
        for start in range(0, len(dialog), stride):
            *context, response = dialog[start : start + turns + 1]
            following = dialog[dialog.index(response) + 1 :]
            expected += [("\n".join(context), response, following[0] if following else None)] if context else []
    windowed = slide_windows(corpus_of(dialogs, answers_silence=answers_silence), turns, stride)
    assert (triples(windowed.corpus), windowed.dialogs, windowed.duplicates) == (expected, len(dialogs), 0)


@pytest.mark.parametrize("mood", ["calm", {"a set is not JSON"}])
def test_a_response_keeps_its_further_fields_and_nothing_else(mood):
    messages = [
        {"text": f"your persona: tall\n{SILENCE}", "labels": ["hi"]},
        {"text": "yo", "labels": ["bye", "ciao"], "label_candidates": ["bye", "no"], "mood": mood},
    ]
    windows, _, _, dropped = slide_windows(build_corpus("talk", messages), 1, 1)
    assert messages_of(windows) == [
        {"text": "hi", "labels": ("yo",), "next_utterance": "bye", "episode_done": True},
        {"text": "yo", "labels": ("bye",), "mood": mood, "episode_done": True},
    ]
    assert dropped == ["personas and other pinned context", "candidates", "labels after an example's first"]


def test_windows_are_cached_by_all_that_they_hold(monkeypatch):
    monkeypatch.setattr(sliding_windows, "WORTH_CACHING", 1)
    calm, angry = (build_corpus("talk", [{"text": "a", "labels": ["b"], "mood": mood}]) for mood in ("calm", "angry"))
    assert [slide_windows(corpus, 2, 1).corpus.message(0)["mood"] for corpus in (calm, angry)] == ["calm", "angry"]
    monkeypatch.setattr(sliding_windows, "_cut", None)
    assert slide_windows(calm, 2, 1).corpus.message(0)["mood"] == "calm"
    with pytest.raises(TypeError):
        slide_windows(calm, 2, 2)


@pytest.fixture
def talk():
    write_dialogs("talk_train.txt", "abcd", "ABef")
    write_dialogs("talk_valid.txt", "Cd", "cD", "xy")
    write_dialogs("talk_test.txt", "ef")
    return "talk"


def test_duplicates_and_held_out_pairs_are_removed_and_counted(talk, capsys):
    train = create_teacher(talk, datatype="train", window_turns=1)
    assert triples(train.corpus) == [("a", "b", "c"), ("b", "c", "d"), ("b", "e", "f")]
    said = capsys.readouterr().out
    assert "Cut 2 dialogs of talk (train) into 3" in said
    assert "1 duplicate(s) and 2 also in valid or test" in said
    valid = create_teacher(talk, datatype="valid", window_turns=1)
    assert triples(valid.corpus) == [("c", "d", None), ("x", "y", None)]
    assert valid.fingerprint != create_teacher(talk, datatype="valid").fingerprint


def test_a_file_that_is_read_whole_loses_only_duplicates(talk):
    assert len(create_teacher("talk_valid.txt", window_turns=1).corpus) == 2


def test_evaltask_is_kept_out_of_training(capsys):
    options = {"task": write_dialogs("learn.txt", "abcd"), "model": "repeat_label", "window_turns": 1}
    TrainModel.main(**options, evaltask=write_dialogs("check.txt", "bc"), max_train_steps=1)
    assert "train: 2 episodes, 2 examples." in capsys.readouterr().out
    with pytest.raises(UserError, match="no training examples: all 3 are in the valid or test"):
        TrainModel.main(**options, evaltask="learn.txt", max_train_steps=1)


def test_other_commands_read_windows(talk, run):
    assert EvalModel.main(task=talk, model="repeat_label", window_turns=3, sampled_candidates=2)["exs"] == 2
    path = ConvertData.main(task=talk, window_turns=2, window_stride=3, outfile="out.jsonl", output_format="messages")
    first = json.loads(path.read_text().splitlines()[0])
    assert first == {"text": "a\nb", "labels": ["c"], "next_utterance": "d", "episode_done": True}
    status, _, err = run("display_data", "-t", talk, "--window-stride", 4)
    assert status == 2
    assert "--window-stride does nothing without --window-turns" in err
