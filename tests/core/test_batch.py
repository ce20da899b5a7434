import numpy as np
import pytest

from causerie.core.batch import Batch, Column, Replies
from causerie.core.dialog import Dialog
from causerie.core.message import Message
from causerie.core.metrics import Mean


@pytest.mark.parametrize(("parts", "sizes"), [(1, [5]), (2, [3, 2]), (8, [1] * 5)])
def test_splitting_keeps_every_row_in_order(parts, sizes):
    pieces = Batch.of([Dialog().hear(text) for text in "abcde"]).split(parts)
    assert list(map(len, pieces)) == sizes
    assert "".join(message.text for piece in pieces for message in piece.messages) == "abcde"


def test_replies_carry_only_the_metrics_that_count_for_them():
    columns = {"loss": Column(np.array([6.0, 0.0]), np.array([3, 0]))}
    first, second = Replies("bot", [{"text": "x", "metrics": {"own": 2}}, {}], columns).messages
    assert first["metrics"] == {"own": Mean(2), "loss": Mean(6, 3)}
    assert second == {"id": "bot", "episode_done": False}


def test_a_message_drops_none_and_is_never_changed():
    message = Message(text="hi", labels="one", reward=None)
    assert message.replace(labels=None, eval_labels=["a"]).answers == ("a",)
    assert message == {"text": "hi", "labels": ("one",)}


def test_only_the_opening_message_can_pin_a_persona():
    dialog = Dialog().hear(Message(text="your persona: x\nhi", pinned="topic")).say("yo").hear("your persona: y\nso")
    assert dialog.pinned == "topic\nyour persona: x"
    assert dialog.turns == (("hi", False), ("yo", True), ("your persona: y\nso", False))
