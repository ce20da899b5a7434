"""Every cell of docs/combinations.md."""

import contextlib
import io
import re
from functools import cache
from pathlib import Path

import pytest

import causerie
from causerie import TrainModel, UserError
from causerie.cli.index import COMMANDS
from causerie.core.registry import AGENTS
from causerie.scoring.definitions import definitions_for
from causerie.train.loop import TrainLoop
from tests.support.ranks import succeed_on_ranks
from tests.support.runs import Killed, before_call, die, outcome, trainstats
from tests.support.serving import call, serving, user_says
from tests.support.zoo import ZOO, training_options, write_zoo

PAGE = (Path(__file__).parents[1] / "docs/combinations.md").read_text(encoding="utf-8")
HEADER, _, *ROWS = (re.split(r"`? \| `?", line.strip("|` ")) for line in PAGE.splitlines() if line.startswith("|"))
EVERYWHERE = [
    "train_model",
    "eval_model",
    "display_model",
    "compare",
    "plot",
    "probe_embeddings",
    "several tasks",
    "two ranks",
    "resume",
]
CELLS = [
    (model, use, answer)
    for model, *answers in ROWS
    for use, answer in (*zip(HEADER[1:], answers, strict=True), *((use, "yes") for use in EVERYWHERE))
]


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    """From a model's name to its trained file."""
    with contextlib.chdir(folder := tmp_path_factory.mktemp("zoo")):
        write_zoo()

        @cache
        def trained(model):
            path = folder / "models" / model
            TrainModel.main(**training_options(model, tstep=4, vstep=2), model_file=path)
            return path

        yield trained


class Uses:
    """Each gives something that is true if it has worked."""

    def __init__(self, model, path, scratch, capsys):
        self.model, self.path, self.scratch, self.capsys = model, path, scratch, capsys
        self.data = {"task": ZOO[model][1][0], "datapath": "."}

    def train_model(self, **options):
        TrainModel.main(**training_options(self.model, tstep=2, model_file=self.scratch / "new") | options)
        return self._steps_with_defined_metrics() == 2

    def eval_model(self):
        report = causerie.EvalModel.main(**self.data, model_file=self.path, datatype="test")
        return report["exs"] > 0 and "loss" in report

    def display_model(self):
        causerie.DisplayModel.main(**self.data, model_file=self.path, num_examples=1)
        return re.search("(model|segment): ", self.capsys.readouterr().out)

    def compare(self):
        figures = causerie.Compare.main(
            **self.data, mf=self.path, versus=self.path, ne=4, outfile=self.scratch / "a.html"
        )
        return all(figures.values()) and (self.scratch / "a.html").stat().st_size

    def plot(self):
        return causerie.Plot.main(model_file=str(self.path), outfile=self.scratch / "a.svg").axes

    def probe_embeddings(self):
        return causerie.ProbeEmbeddings.main(model_file=self.path, common_words=0)[self.path.name]["words"]

    def interactive(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("sys.stdin", io.StringIO("who are you ?\nany pets ?\n"))
            causerie.Interactive.main(model_file=self.path, outfile=self.scratch / "chat.jsonl")
        return "any pets ?" in (self.scratch / "chat.jsonl").read_text()

    def self_chat(self):
        causerie.SelfChat.main(model_file=self.path, selfchat_max_turns=2, outfile=self.scratch / "chats.jsonl")
        return (self.scratch / "chats.jsonl").read_text().count('"text"') >= 4

    def serve(self):
        with serving(model_file=self.path, ratings_file=self.scratch / "ratings") as address:
            return call(address, "/v1/chat/completions", {"messages": user_says("who are you ?")})[0] == 200

    def export(self):
        return (causerie.Export.main(model_file=self.path, output_dir=self.scratch / "hf") / "config.json").exists()

    def verify_data(self):
        return causerie.VerifyData.main(**self.data, model_file=self.path)

    def score_difficulty(self):
        by_model = {"curriculum": "confidence", "confidence_model_file": self.path}
        causerie.ScoreDifficulty.main(**self.data, **by_model, outfile=self.scratch / "scores.jsonl")
        return "confidence" in (self.scratch / "scores.jsonl").read_text()

    def several_tasks(self):
        return self.train_model(task=",".join(ZOO[self.model][1]))

    def curriculum(self):
        return self.train_model(curriculum="specificity,repetitiveness", curriculum_policy="bandit")

    def self_play(self):
        given = {"world": "selfplay", "batchsize": 2, "max_turn": 2, "validation_chats": 2, "tstep": 2}
        TrainModel.main(**self.data, **given, init_model=self.path, model_file=self.scratch / "new")
        return self._steps_with_defined_metrics() == 2

    def two_ranks(self):
        options = training_options(self.model, tstep=2, model_file=self.scratch / "new")
        return succeed_on_ranks(2, "train_model", options) and self._steps_with_defined_metrics() == 2

    def resume(self):
        options = training_options(self.model, tstep=4, vstep=2, model_file=self.scratch / "new")
        with before_call(TrainLoop, "_step", 4, die), pytest.raises(Killed):
            TrainModel.main(**options)
        TrainModel.main(**options)
        return outcome(self.scratch / "new") == outcome(self.path)

    def _steps_with_defined_metrics(self):
        statistics = trainstats(self.scratch / "new")
        keys = {key for report in (*statistics["train_reports"], statistics["final_valid_report"]) for key in report}
        assert [key for key in sorted(keys) if not definitions_for([key])] == []
        return statistics["train_steps"]


@pytest.mark.parametrize(("model", "use", "answer"), CELLS)
def test_a_pair_works_or_is_refused_before_any_step(zoo, model, use, answer, tmp_path, capsys):
    attempt = getattr(Uses(model, zoo(model), tmp_path, capsys), re.sub(r"\W", "_", use))
    if answer == "yes":
        assert attempt()
        return
    with before_call(TrainLoop, "run", 1, die), pytest.raises(UserError, match=f"{model}|{zoo(model).name}"):
        attempt()


def test_the_page_has_every_trainable_model_and_every_command_that_takes_one():
    own = {name for name, place in AGENTS.built_in.items() if ".compat." not in place}
    assert {model for model, *_ in ROWS} == {name for name in own if AGENTS.find(name).needs_training or "hf/" in name}
    assert all(use in PAGE.replace("\n", " ") for use in EVERYWHERE)
    without_model = {
        "display_data",
        "build_dict",
        "convert_data",
        "ratings",
        "multiprocessing_train",
        "multiprocessing_eval",
    }
    assert set(COMMANDS) - without_model <= {*HEADER, *EVERYWHERE}
