import fractions
from pathlib import Path

import pytest
import torch

from causerie import BuildDict, create_agent_from_model_file
from tests.support.tiny import as_flags


def test_init_model_passes_on_its_architecture_and_dictionary(run, write, model):
    data = write("new.txt", "".join(f"text:zebra {n}\tlabels:yak\tepisode_done:True\n" for n in range(20)))
    status, _, err = run("train", "-t", "fromfile", "-ffdp", data, "-im", model, "-mf", "b", "-tstep", 1)
    assert status == 0
    assert "not in the dictionary" in err
    old, new = create_agent_from_model_file(model), create_agent_from_model_file("b")
    assert new.tokenizer.tokens == old.tokenizer.tokens
    assert new.options == old.options


def test_a_conflict_with_the_saved_architecture_names_both_values(refused, task, model):
    assert "--embedding-size is 32 here but 16" in refused("train", *task, "-im", model, "-mf", "b", "-esz", 32)


def test_a_shuffled_dictionary_of_the_same_size_is_caught(refused, write, task, model):
    *lines, last_but_one, last = Path(f"{model}.dict").read_text().splitlines(keepends=True)
    swapped = write("swapped.dict", "".join([*lines, last, last_but_one]))
    assert "fingerprint" in refused("eval", *task, "-mf", model, "--dict-file", swapped)


def test_added_special_tokens_leave_the_old_ids_and_rows(ok, task, model):
    ok("train", *task, "-im", model, "-mf", "b", "-tstep", 1, "-lr", 1e-12, "--special-tok-lst", "<a>,<b>")
    old, new = create_agent_from_model_file(model), create_agent_from_model_file("b")
    assert list(new.tokenizer.tokens) == [*old.tokenizer.tokens, "<a>", "<b>"]
    for name, weights in old.network.state_dict().items():
        torch.testing.assert_close(new.network.state_dict()[name][: len(weights)], weights)


def test_skip_generation_does_not_stick(ok, task, model):
    assert ok("dm", *task, "-mf", model, "-n", 3).count("model: ") == 3
    assert "f1" in ok("eval", *task, "-mf", model, "-ne", 3)


def test_a_pickle_is_refused(refused, task):
    torch.save({"model": fractions.Fraction(1, 2)}, "pickled")
    assert "pickled" in refused("eval", *task, "-mf", "pickled")


def test_train_model_takes_up_what_build_dict_wrote(ok, tiny_task):
    built = BuildDict.main(**tiny_task, model_file="m", dict_maxtokens=12, dict_tokenizer="split")
    ok("train", *as_flags(tiny_task), "-mf", "m", "-esz", 8, "-tstep", 1, "--skip-generation", "true")
    tokenizer = create_agent_from_model_file("m").tokenizer
    assert (len(built), tokenizer.kind, tokenizer.tokens) == (12, "split", built.tokens)


def test_a_bare_dictionary_holds_words_whatever_the_models_own_tokenizer(ok, write, tiny_task):
    ok("train", *as_flags(tiny_task), "-mf", "m", "-esz", 8, "-tstep", 1, "-df", write("bare.dict", "hi\t3"))
    tokenizer = create_agent_from_model_file("m").tokenizer
    assert (tokenizer.kind, tokenizer.tokens[4:]) == ("re", ["hi"])


def test_build_dict_does_not_split_special_tokens(write):
    task = {"task": "fromfile", "fromfile_datapath": write("a.txt", "text:<a> hi\tlabels:yo\tepisode_done:True")}
    assert "<" in BuildDict.main(**task, dict_file="plain").tokens
    assert "<" not in BuildDict.main(**task, dict_file="special", special_tok_lst="<a>").tokens


def test_display_model_alone_shows_the_task_of_the_run(ok, refused, task, model):
    assert f"from {model}.opt" in ok("dm", "-mf", model)
    quiet = ["dm", "-mf", model, "--loglevel", "error"]
    assert "model:" in ok(*quiet) == ok(*quiet, *task)
    Path("moved").write_bytes(model.read_bytes())
    assert "No task is given" in refused("dm", "-mf", "moved")


def test_a_damaged_model_points_to_its_checkpoint(refused, task, model):
    Path("cut").write_bytes(model.read_bytes()[:-9])
    Path("cut.checkpoint").write_bytes(Path(f"{model}.checkpoint").read_bytes())
    assert "Try --model-file cut.checkpoint" in refused("eval", *task, "-mf", "cut")


@pytest.mark.parametrize(("schedule", "warns"), [("auto", True), ("none", False)])
def test_moving_the_end_of_a_decaying_schedule_draws_a_warning(run, task, model, schedule, warns):
    flags = ["train", *task, "-im", model, "-mf", "b", "--lr-scheduler", schedule, "--skip-generation", "true"]
    said = ["follows the limit" in run(*flags, "-tstep", steps)[2] for steps in (1, 1, 2)]
    assert said == [False, False, warns]


@pytest.mark.parametrize("missing", ["absent.txt", "no_such_task", "convai2:nonesuch"])
def test_a_fault_in_the_evaltask_is_not_blamed_on_the_task(refused, task, missing):
    assert "--task" not in refused("train", *task, "-et", missing)


def test_a_file_in_the_way_of_an_output_is_named(refused, write, task, model):
    assert "plain is a file, not a folder" in refused(
        "eval", *task, "-mf", model, "-rf", f"{write('plain', '')}/r.json"
    )
