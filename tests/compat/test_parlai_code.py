import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from causerie import EvalModel, TrainModel, UserError, create_agent, create_teacher
from causerie.compat import Agent, DialogTeacher, FixedDialogTeacher, register_agent, register_teacher
from causerie.core.registry import AGENTS, TEACHERS

STYLE = Path(__file__).with_name("parlai_style.py")
QUIZ, COUNTING, MEMORY = (f"{STYLE}:{name}" for name in ("QuizTeacher", "CountingTeacher", "MemoryAgent"))


@pytest.fixture(autouse=True)
def private_registries(monkeypatch):
    for registry in (AGENTS, TEACHERS):
        monkeypatch.setattr(registry, "_entries", dict(registry._entries))


@pytest.fixture
def quiz(tmp_path):
    for split, words in {"train": ["cat", "dog"], "valid": ["cat"], "test": ["owl"]}.items():
        (tmp_path / f"{split}.json").write_text(json.dumps(words))
    return {"task": QUIZ, "datapath": tmp_path}


def examples(task, **options):
    teacher = create_teacher(task, **options)
    return [teacher.act() for _ in range(teacher.num_examples())]


def test_a_dialog_teacher_yields_tuples_and_dicts(quiz):
    first, second = examples(**quiz, datatype="valid")
    assert (first.id, first.text, first.eval_labels, first.reward) == ("quiz", "cat?", ("yes",), 1)
    assert (first.episode_done, second.episode_done) == (False, True)
    assert (second["topic"], second.eval_labels) == ("cat", ("cat",))
    assert (first.label_candidates, second.label_candidates) == (("yes", "no"), ("yes", "no", "cat"))


def test_declared_flags_work_as_flags_as_task_options_and_in_help(run, quiz):
    assert "CAT!" in run("display_data", "-t", QUIZ, "-dp", quiz["datapath"], "-sh", "true", "--mark", "!")[1]
    assert examples(f"{QUIZ}:shout=true", datapath=quiz["datapath"])[0].text == "CAT?"
    assert "Ask in capitals." in run("display_data", "-t", QUIZ, "--help")[1]
    with pytest.raises(UserError, match="--mark must be one of"):
        examples(**quiz, mark=".")


def test_each_kind_of_argparse_flag_reaches_opt():
    @register_agent("flags")
    class Flags(Agent):
        @classmethod
        def add_cmdline_args(cls, parser, partial_opt=None):
            parser.add_argument("--no-cache", dest="cache", action="store_false")
            parser.add_argument("--sizes", type=int, nargs="+", default=[1])
            parser.add_argument("--home", type=Path, default="here")
            parser.add_argument("--scope", type=float, required=True)
            parser.add_argument("--level", type=int, choices=[1, 2], default=1)
            parser.set_defaults(level=2, extra="x")

        def act(self):
            return {
                "text": "",
                "seen": [self.opt[key] for key in ("cache", "sizes", "home", "scope", "level", "extra")],
            }

    def seen(**options):
        return create_agent(model="flags", **options).act()["seen"]

    assert seen(scope="2") == [True, [1], Path("here"), 2.0, 2, "x"]
    assert seen(scope=1, no_cache=True, sizes="3,4", home="a", level=1) == [False, [3, 4], Path("a"), 1.0, 1, "x"]
    with pytest.raises(UserError, match="needs --scope"):
        seen()
    with pytest.raises(UserError, match="--level must be one of 1, 2"):
        seen(scope=1, level=3)


def test_a_fixed_teacher_is_read_through_its_own_act():
    found = [(each.text, each.labels, each.episode_done) for each in examples(f"{COUNTING}:long")]
    assert found == [
        ("after 0 ?", ("1",), False),
        ("after 1 ?", ("2",), True),
        ("after 1 ?", ("2",), False),
        ("after 2 ?", ("3",), True),
    ]


def test_an_agent_learns_and_its_own_files_travel_in_the_model_file(run, quiz, tmp_path, monkeypatch):
    valid, test = TrainModel.main(**quiz, model=MEMORY, shrug="pass", model_file=tmp_path / "model", num_epochs=1)
    assert (valid["accuracy"], test["accuracy"]) == (1, 0)
    alone = (tmp_path / "model").rename(tmp_path / "alone")
    assert EvalModel.main(**quiz, model_file=alone)["accuracy"] == 1
    monkeypatch.setattr(sys, "stdin", io.StringIO("dog again\nwhat?\n"))
    status, output, _ = run("interactive", "-mf", alone)
    assert status == 0
    assert "dog" in output
    assert "pass" in output


def test_an_agent_hears_a_mutable_message_with_its_persona_in_the_text():
    @register_agent("echo")
    class Echo(Agent):
        def act(self):
            self.observation["eval_labels"].append("more")
            return {"text": f"{self.observation['text']}|{self.observation['episode_done']}"}

    agent = create_agent(model="echo")
    agent.observe({"pinned": "your persona: ada", "text": "hi", "eval_labels": ["yo"]})
    assert agent.act().text == "your persona: ada\nhi|False"


def test_mistakes_name_the_class_and_the_fix(run):
    @register_teacher("no_file")
    class NoFile(DialogTeacher):
        def custom_evaluation(self, teacher_action, labels, model_response): ...

    @register_teacher("endless")
    class Endless(FixedDialogTeacher):
        num_episodes = num_examples = staticmethod(lambda: 1)

        def get(self, episode_idx, entry_idx=0):
            return {"text": "again", "episode_done": False}

    @register_teacher("curious")
    class Curious(FixedDialogTeacher):
        def num_episodes(self):
            return self.opt["image_mode"]

    _, output, errors = run("display_data", "-t", "no_file")
    assert 'NoFile must set opt["datafile"]' in errors
    assert "NoFile.custom_evaluation is never called" in output + errors
    assert "past num_examples()" in run("display_data", "-t", "endless")[2]
    assert "opt['image_mode'] is not set" in run("display_data", "-t", "curious")[2]


def test_displaying_such_a_teacher_does_not_import_torch():
    task = f"{COUNTING}:short"
    script = f"import sys, causerie; causerie.DisplayData.main(task={task!r}); print('torch' in sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "after 0 ?" in output
    assert output.endswith("False\n")
