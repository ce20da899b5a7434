import io
import json
from pathlib import Path

import pytest

from causerie import BatchAgent, Message, Replies, create_agent_from_model_file, register_agent
from causerie.core.batch import Batch


@register_agent("test_context")
class ContextAgent(BatchAgent):
    def batch_act(self, batch):
        return Replies.of(self.id, (f"{each.pinned!r} {len(each.turns)}" for each in batch.dialogs))


@pytest.fixture
def chat(ok, monkeypatch):
    """Pipe text in, and give the replies."""

    def chat(text, *flags):
        monkeypatch.setattr("sys.stdin", io.StringIO(text))
        return [line.partition("]: ")[2] for line in ok("interactive", *flags).splitlines() if "]: " in line]

    return chat


def test_commands_are_whole_lines(chat):
    text = "say [DONE] now\n\n[EXIT] soon\r\n [EXIT] \nnever read\n"
    assert chat(text, "-m", "repeat_query") == ["say [DONE] now", "[EXIT] soon"]


def test_done_clears_the_history_and_keeps_the_persona(chat):
    replies = chat("a\nb\n[DONE]\nc", "-m", "test_context", "--persona", "tall\\nshy")
    assert replies == ["'tall\\nshy' 1", "'tall\\nshy' 3", "'tall\\nshy' 1"]


def test_single_turn_forgets_each_exchange(chat):
    assert chat("a\nb\n", "-m", "test_context", "--single-turn", "true") == ["'' 1", "'' 1"]


def test_a_task_lends_its_personas(chat, task):
    assert chat("a\n", "-m", "test_context", *task)[0].startswith("'your persona: ")


def test_outfile_holds_one_conversation_a_line(chat):
    chat("a\nb\n[DONE]\n[DONE]\nç\n", "-m", "repeat_query", "--outfile", "chats.jsonl")
    dialogs = [json.loads(line)["dialog"] for line in Path("chats.jsonl").read_text("utf-8").splitlines()]
    texts = [[[message["text"] for message in pair] for pair in dialog] for dialog in dialogs]
    assert texts == [[["a", "a"], ["b", "b"]], [["ç", "ç"]]]
    assert json.loads(Path("chats.metadata").read_text())["speakers"] == ["localHuman", "RepeatQueryAgent"]


def test_an_unwritable_outfile_is_refused_before_the_chat(refused, write):
    assert "--outfile" in refused("i", "-m", "repeat_query", "--outfile", write("file", "") + "/chats.jsonl")


def test_a_seed_repeats_sampled_replies(chat, model):
    first, again, other = (chat("hello\n" * 3, "-mf", model, "--topk", 20, "--seed", seed) for seed in (1, 1, 2))
    assert first == again != other


def test_the_persona_outlives_old_turns(model):
    agent = create_agent_from_model_file(model, label_truncate=4)
    agent.observe(Message(pinned="your persona: ada", text="do you like figs ?"))
    for _ in range(20):
        agent.act()
        agent.observe(Message(text="who are you ?"))
    context = agent.vectorizer.examples(Batch.of([agent.dialog]))[0].context
    text = agent.tokenizer.decode(context.tolist())
    assert len(context) <= 64
    assert text.startswith("your persona") and text.endswith("who are you ?")
    assert "do you like" not in text
