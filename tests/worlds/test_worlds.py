import json

import pytest

from causerie import Agent, DialogTeacher, EvalModel, Message, register_agent, register_teacher
from causerie.worlds.display import format_number, format_report
from causerie.worlds.transcript import Exchange, InOrder, Transcript, TranscriptOptions


def exchange(row, **fields):
    return Exchange("task", row, Message(text=f"q{row}", **fields), Message(text=f"a{row}", id="bot"))


@register_teacher("test_turns")
class TurnsTeacher(DialogTeacher):
    def setup_data(self, split):
        for length in (3, 1, 4, 2):
            for turn in range(1, length + 1):
                yield Message(text="which turn ?", labels=[str(turn)], episode_done=turn == length)


@register_agent("test_turns")
class TurnCounter(Agent):
    turn = 0

    def act(self):
        self.turn += 1
        return Message(text=str(self.turn))

    def reset(self):
        self.turn = 0


@pytest.mark.parametrize("batchsize", [1, 3, 64])
@pytest.mark.parametrize("limit", [2, 6, -1])
def test_an_agent_gets_each_episode_in_order_and_afresh(batchsize, limit):
    tasks = "test_turns:one,test_turns:two"
    report = EvalModel.main(task=tasks, model="test_turns", batchsize=batchsize, num_examples=limit)
    assert (report["exs"], report["accuracy"]) == (2 * limit if limit > 0 else 20, 1)


def test_exchanges_wait_for_those_before_them():
    order = InOrder()
    released = [[each.row for each in order.release(map(exchange, rows))] for rows in ([2, 1], [0, 4], [3])]
    assert released == [[], [0, 1, 2], [3, 4]]


def test_an_episode_is_on_disk_as_soon_as_it_ends(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text("old")
    transcript = Transcript(str(path), "--world-logs", TranscriptOptions(log_keep_fields=("text",)), {})
    transcript.add(exchange(0))
    assert path.read_text() == "old"
    transcript.add(exchange(1, episode_done=True))
    assert json.loads(path.read_text())["dialog"] == [[{"text": f"q{n}"}, {"text": f"a{n}"}] for n in (0, 1)]


def test_numbers_have_four_digits_but_counts_are_whole():
    assert [format_number(value) for value in (0.123456, 12345, 3)] == ["0.1235", "12345", "3"]


def test_a_wide_report_is_folded(monkeypatch):
    monkeypatch.setenv("COLUMNS", "64")
    report = {f"metric{n}": n + 0.5 for n in range(20)}
    lines = format_report(report).splitlines()
    assert max(map(len, lines)) <= 64
    assert dict(zip(" ".join(lines[::2]).split(), map(float, " ".join(lines[1::2]).split()), strict=True)) == report
