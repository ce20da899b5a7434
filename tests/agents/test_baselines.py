import pytest

from causerie import EvalModel, Message, TrainModel, UserError, create_agent

LINES = [
    "text:hello\\nred fox\tlabels:red fox|fox\tlabel_candidates:blue owl|red fox",
    "text:big blue owl\tlabels:blue cat\tlabel_candidates:big owl|blue cat|dog\tepisode_done:True",
    "text:good night\tlabels:bye\tlabel_candidates:bye|good day\tepisode_done:True",
]


@pytest.fixture
def task(tmp_path):
    path = tmp_path / "three.txt"
    path.write_text("\n".join(LINES))
    return {"task": "fromfile", "fromfile_datapath": path}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"model": "repeat_label"}, {"exs": 3, "accuracy": 1, "f1": 1}),
        # The second reply has one of its three words in a label of two.
        (
            {"model": "repeat_query"},
            {"accuracy": 1 / 3, "precision": (1 + 1 / 3) / 3, "recall": (1 + 1 / 2) / 3, "f1": (1 + 2 / 5) / 3},
        ),
        ({"model": "fixed_response", "fixed_response": "Fox!"}, {"accuracy": 1 / 3, "f1": 1 / 3}),
        # It picks "red fox", "big owl" and "good day".
        ({"model": "ir_baseline"}, {"accuracy": 1 / 3, "f1": 1 / 3, "hits@1": 1 / 3, "hits@5": 1}),
        ({"model": "random_candidate"}, {"exs": 3, "hits@5": 1}),
    ],
)
def test_scores(task, options, expected):
    report = EvalModel.main(**task, **options)
    assert {name: report[name] for name in expected} == pytest.approx(expected)


def test_random_candidate_follows_the_seed_and_not_the_batch_size(tmp_path):
    path = tmp_path / "many.txt"
    lines = (f"text:{'so ' * (n * 7 % 11)}?\tlabels:x\tlabel_candidates:x|y\tepisode_done:True" for n in range(300))
    path.write_text("\n".join(lines))

    def accuracy(**options):
        return EvalModel.main(task="fromfile", fromfile_datapath=path, model="random_candidate", **options)["accuracy"]

    assert accuracy(batchsize=1) == accuracy(batchsize=7) == accuracy() != accuracy(seed=1)
    assert accuracy() == pytest.approx(0.5, abs=0.1)


def reply(agent, text, *candidates, **fields):
    agent.observe(Message(text=text, label_candidates=candidates, **fields))
    return agent.act().text


def test_ir_baseline_learns_that_common_words_count_for_less(tiny_task, tmp_path):
    TrainModel.main(**tiny_task, model="ir_baseline", model_file=tmp_path / "ir", num_epochs=1)
    assert reply(create_agent(model="ir_baseline"), "you zebra", "you", "zebra") == "you"
    assert reply(create_agent(model_file=tmp_path / "ir"), "you zebra", "you", "zebra") == "zebra"


@pytest.mark.parametrize(("episode_done", "expected"), [(False, "fox"), (True, "owl")])
def test_ir_baseline_remembers_within_an_episode(episode_done, expected):
    agent = create_agent(model="ir_baseline", history_size=2)
    reply(agent, "fox", "any", episode_done=episode_done)
    assert reply(agent, "which ?", "owl", "fox") == expected


@pytest.mark.parametrize("model", ["ir_baseline", "random_candidate"])
def test_a_file_of_candidates(tmp_path, model):
    path = tmp_path / "candidates.txt"
    with pytest.raises(UserError, match=r"--label-candidates-file .* is not a file"):
        create_agent(model=model, label_candidates_file=path)
    path.write_text("\n")
    with pytest.raises(UserError, match=r"--label-candidates-file .* is empty"):
        create_agent(model=model, label_candidates_file=path)
    path.write_text("only this\n")
    assert reply(create_agent(model=model, label_candidates_file=path), "hi", "hi") == "only this"
