import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from causerie.core.errors import DataError
from causerie.core.message import Message
from causerie.data.corpus_builder import build_corpus
from causerie.data.formats.fbdialog import read_fbdialog
from causerie.data.formats.parlai_text import format_line, read_parlai_text

PARLAI = ["basic", "escapes", "extra_fields", "blank_lines", "empty_values", "double_tab", "empty"]
REFUSED = ["missing_labels", "label_typo", "missing_text", "spaces_not_tabs", "eval_labels", "raw_tab"]
FBDIALOG = ["babi", "persona", "edge", "crlf"]


def examples(path):
    corpus = build_corpus("t", (read_fbdialog if path.name.startswith("fb") else read_parlai_text)(path))
    return [corpus.message(row).replace(id=None) for row in range(len(corpus))]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")

    def read(contents, name="data.txt"):
        (folder / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return examples(folder / name)

    return read


@pytest.mark.parametrize("name", [*(f"parlai_{n}" for n in PARLAI), *(f"fbdialog_{n}" for n in FBDIALOG)])
def test_files_read_as_in_parlai(parlai_reference, name):
    lines = (parlai_reference / f"formats/{name}.expected.jsonl").read_bytes().splitlines()
    assert examples(parlai_reference / f"formats/{name}.txt") == [Message(json.loads(line)) for line in lines]


@pytest.mark.parametrize("name", [*(f"parlai_{n}" for n in REFUSED), "fbdialog_no_numbers"])
def test_faulty_reference_files_are_refused(parlai_reference, name):
    with pytest.raises(DataError, match=rf"{name}\.txt, line 1"):
        examples(parlai_reference / f"formats/{name}.txt")


def test_parlais_bugs_are_not_copied(parlai_reference):
    def column(name, field):
        return [message[field] for message in examples(parlai_reference / f"formats/{name}.txt")]

    assert column("parlai_episode_done_values", "episode_done") == [True, False] * 3 + [False, True]
    assert column("parlai_crlf", "labels") == column("fbdialog_bom", "labels") == [("b",), ("d",)]
    assert column("parlai_bom", "text") == ["a"]


def test_parlai_text_with_a_bom_crlf_and_blank_lines(read):
    contents = "\ufefftext:a\\nb: c\tlabels:x|y__PIPE__z\tepisode_done:False\r\n\r\ntext:\treward:-2\tlabels:w\r\n"
    assert read(contents) == [
        {"text": "a\nb: c", "labels": ("x", "y|z"), "episode_done": False},
        {"text": "", "labels": ("w",), "reward": -2, "episode_done": True},
    ]


def test_fbdialog_joins_context_and_restarts_at_one(read):
    assert read("1 fact\t\t1\n2 ask\tx|y\t0.5\tx|z\n3 left over\n1 hi\tyo\n", "fb.txt") == [
        {"text": "fact\nask", "labels": ("x", "y"), "label_candidates": ("x", "z"), "reward": 1.5, "episode_done": 0},
        {"text": "left over", "reward": 0, "episode_done": True},
        {"text": "hi", "labels": ("yo",), "reward": 0, "episode_done": True},
    ]


@pytest.mark.parametrize(
    ("name", "line", "words"),
    [
        ("data.txt", "text:a labels:b", "a space, not a tab, before labels"),
        ("data.txt", "text:a\tlabels:b episode_done:True", "a space, not a tab, before episode_done"),
        ("data.txt", "text:a\tlabel:b", "Rename it to labels"),
        ("data.txt", "text:a\tb c\tlabels:b", "Write a tab inside a text"),
        ("data.txt", "text:a\tlabels:b\ttext:c", "comes twice"),
        ("data.txt", "text:a\tlabels:b\tepisode_done:soon", "True or False"),
        ("data.txt", "text:a\tlabels:b\treward:much", "must be a number"),
        ("fb.txt", "hello\tb", "must start with its number"),
        ("fb.txt", "1 a\tb\tc", "third field is the reward"),
        ("fb.txt", "1 a\tb\t1\tc\td", "found 5 fields"),
    ],
)
def test_a_fault_names_its_line_and_fix(read, name, line, words):
    with pytest.raises(DataError, match=f"{name}, line 2: .*{words}"):
        read(f"\n{line}\n", name)


def test_other_encodings_are_refused(read):
    with pytest.raises(DataError, match="not UTF-8"):
        read("text:é\tlabels:b".encode("latin-1"))


def test_a_near_miss_and_one_giant_episode_are_warned_of(read, caplog):
    read("text:a\tlabels:b\tepisode_end:True\n" * 60, "near.txt")
    assert caplog.text.count("Did you mean episode_done?") == 1
    assert "60 examples but hardly an end" in caplog.text


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        (["text:a\tnote:b\tlabels:c", "text:d\tlabels:e"], "line 1: 'note:b' is an extra field"),
        (["text:a\tnote:b\tlabels:c", "text:d\tnote:f\tlabels:e"], None),
        (["text:a\tlabels:c", "", "text:d\tlabels:e"], "line 2: a blank line does not end an episode"),
        (["", "text:a\tlabels:c\tepisode_done:True", "", "text:d\tlabels:e", "", ""], None),
    ],
)
def test_a_field_of_one_line_and_a_gap_in_an_episode_are_warned_of(read, caplog, lines, warning):
    assert len(read("\n".join(lines), "doubtful.txt")) == 2
    assert warning in caplog.text if warning else not caplog.text


# The format has no escape for a backslash or a carriage return.
values = st.text(st.sampled_from("\t\n|: \u2028") | st.characters(codec="utf-8", exclude_characters="\\\r"))


@given(values, st.lists(values, min_size=1, max_size=3), values)
def test_written_lines_read_back(read, text, labels, topic):
    message = Message(text=text, labels=labels, topic=topic, episode_done=True)
    assert read(format_line(message)) == [message]


@given(st.lists(st.sampled_from(["text:", "labels:", "reward:", "1 ", "\t", "\n", "²", "-", "x"])).map("".join))
def test_any_file_gives_examples_or_a_numbered_fault(read, contents):
    for name in ("data.txt", "fb.txt"):
        try:
            found = read(contents, name)
        except DataError as error:
            assert f"{name}, line " in str(error)
        else:
            assert all("text" in message for message in found)
            assert bool(found) == bool(contents.strip())
