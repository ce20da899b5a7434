import json

import pytest

from causerie import EvalModel, create_teacher

CHATS = [["A", "B", "C", "D", "E", "F"], ["G", "H"]]


@pytest.fixture
def chats(write):
    def write_chats(name, earlier_weight=1):
        lines = []
        for chat in CHATS:
            turns = [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(chat)]
            for turn in turns[1:-1:2]:
                turn["weight"] = earlier_weight
            lines.append(json.dumps({"messages": turns}))
        return write(name, "\n".join(lines))

    return write_chats


def test_last_turn_only_equals_weights_of_zero_in_the_data(chats, model):
    flagged = {"task": chats("all.jsonl"), "last_turn_only": True}
    weighted = {"task": chats("last.jsonl", earlier_weight=0)}
    for options in (flagged, weighted):
        (corpus,) = create_teacher(**options).corpora
        turns = [(each.text, each.answers, each.get("said")) for each in map(corpus.message, range(len(corpus)))]
        assert turns == [("A", (), "B"), ("C", (), "D"), ("E", ("F",), None), ("G", ("H",), None)]
    whole, *reports = (
        EvalModel.main(**options, model_file=model, skip_generation=True)
        for options in ({"task": flagged["task"]}, flagged, weighted)
    )
    assert [report["loss"] for report in reports] == [reports[0]["loss"]] * 2 != [whole["loss"]] * 2


def test_last_turn_only_is_refused_where_there_are_no_turns(refused):
    assert "--last-turn-only is for dialogs" in refused(
        "eval", "-t", "gym:CartPole-v1", "-m", "random_policy", "--last-turn-only", "true"
    )


@pytest.mark.parametrize(
    ("flags", "context"),
    [
        ([], "__end__ a __start__ [b] [__end__] c __start__ [d] [__end__] e __start__"),
        (["--last-turn-only", "true"], "__end__ a __start__ b __end__ c __start__ d __end__ e __start__"),
    ],
)
def test_verify_data_marks_every_reply_that_a_pass_trains(ok, chats, flags, context):
    out = ok("verify_data", "-t", chats("chats.jsonl"), "--dict-tokenizer", "re", "--dict-lower", "true", *flags)
    assert f"context: {context}\n  label:   [f] [__end__]" in out
