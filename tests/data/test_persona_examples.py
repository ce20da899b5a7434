from collections import Counter
from dataclasses import replace

import pytest

from causerie import create_teacher
from causerie.core.errors import UserError
from causerie.data.batching import BatchPlan
from tests.support.personas import write_persona_chat
from tests.support.tiny import as_flags

TWO_DIALOGUES = """\
1 your persona: i sing.
2 partner's persona: i like your persona: it is odd.
3 __SILENCE__\thello
4 odd one\tla la
1 your persona: i swim.
2 partner's persona: i knit.
3 wool\tsplash
"""


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return write_persona_chat(tmp_path_factory.mktemp("personas"))


def messages(**options):
    (corpus,) = create_teacher(**options).corpora
    return [corpus.message(row) for row in range(len(corpus))]


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("personachat:receiver", "Persona-Chat/personachat/valid_both_original.txt"),
        ("personachat:receiver_revised", "Persona-Chat/personachat/valid_both_revised_no_cands.txt"),
        ("convai2:receiver", "ConvAI2/valid_both_original.txt"),
    ],
)
def test_each_speaker_of_each_dialogue_is_an_example(tmp_path, name, file):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(TWO_DIALOGUES)
    found = messages(task=name, datapath=tmp_path, datatype="valid", sampled_candidates=4)
    assert [(message.text, *message.labels) for message in found] == [
        ("odd one", "i like your persona: it is odd."),
        ("hello\nla la", "i sing."),
        ("wool", "i knit."),
        ("splash", "i swim."),
    ]


def test_evaluation_has_31_fixed_wrong_personas_in_any_place(task):
    found = messages(**task, datatype="train:evalmode")
    pool = {line for message in found for line in message.labels[0].split("\n")}
    for message in found:
        own = set(message.labels[0].split("\n"))
        wrong = {frozenset(text.split("\n")) for text in message.label_candidates} - {frozenset(own)}
        assert (len(message.label_candidates), len(wrong)) == (32, 31)
        assert all(len(persona) == len(own) and persona <= pool - own for persona in wrong)
    places = Counter(message.label_candidates.index(message.labels[0]) for message in found)
    assert len(places) > 25
    assert found == messages(**task, datatype="train:evalmode")
    assert found != messages(**task, datatype="train:evalmode", sampled_candidates=32, candidate_seed=1)


def test_training_draws_one_wrong_persona_anew_from_the_batchs_seed(task):
    teacher = create_teacher(**task)
    teacher.follow(BatchPlan(examples=teacher.num_examples()), endless=True)
    first, second = teacher.next_batch(), teacher.next_batch()
    assert first.rows == second.rows
    assert all(len(each.label_candidates) == 2 and each.labels[0] in each.label_candidates for each in first.messages)
    pairs = zip(first.messages, second.messages, strict=True)
    assert sum(set(one.label_candidates) != set(other.label_candidates) for one, other in pairs) > 0.9 * len(first)
    assert replace(second, seed=first.seed).messages == first.messages
    assert [message for piece in first.split(3) for message in piece.messages] == first.messages


def test_any_task_with_personas_makes_examples(tiny_task):
    found = messages(**tiny_task, receiver_examples=True, sampled_candidates=5)
    first = create_teacher(**tiny_task).corpora[0].dialog(0)
    assert len(found) == 80
    assert found[0].labels == (first.pinned.replace("your persona: ", ""),)
    assert found[0].text.split("\n")[0] == first.message.labels[0]


def test_unfit_data_is_refused(tmp_path, task):
    path = tmp_path / "chats.txt"
    path.write_text("text:hi\tlabels:ho\tepisode_done:True\n")
    with pytest.raises(UserError, match=r"No speaker in .* has a persona"):
        create_teacher(str(path), receiver_examples=True)
    path.write_text(TWO_DIALOGUES)
    with pytest.raises(UserError, match=r"4 different persona sentences.*--sampled-candidates 4"):
        create_teacher(str(path), receiver_examples=True)
    with pytest.raises(UserError, match="--window-turns cannot cut"):
        create_teacher(**task, window_turns=2)


def test_display_data_sets_the_persona_apart(run, task):
    _, shown, _ = run("display_data", *as_flags(task), "-n", 1)
    (message, *_) = messages(**task)
    assert f"{message.text}\n    labels: " + message.labels[0].replace("\n", "\n" + " " * 12) in shown
