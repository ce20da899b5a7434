import json
import logging
import subprocess
import sys
from pathlib import Path

import pytest

from causerie import DialogTeacher, EvalModel, MissingSplit, TrainModel, UserError, create_teacher, register_teacher
from causerie.core.notices import recording_notices
from causerie.data.corpus_builder import build_corpus
from causerie.scoring.selection import GROUPS
from causerie.teachers import training_text
from causerie.teachers.training_text import TrainingText, word_vectors_for
from tests.support.runs import trainstats, untimed
from tests.support.tiny import TINY_MODELS, write_tiny_task


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def corpus_of(*pairs):
    return build_corpus("talk", ({"text": text, "labels": [label], "episode_done": True} for text, label in pairs))


def write_pairs(name, *pairs):
    Path(name).write_text("".join(f"text:{text}\tlabels:{label}\tepisode_done:True\n" for text, label in pairs))
    return name


def test_the_training_text_is_what_was_said():
    messages = [
        {"pinned": "secret", "text": "your persona: hidden\n__SILENCE__", "labels": ["One two", "spare"]},
        {"text": "three\nfour", "labels": ["one"]},
    ]
    counts = TrainingText(lambda: [build_corpus("talk", messages)]).ngram_counts
    words = ["one", "two", "three", "four", "secret", "hidden", "__silence__", "spare"]
    single, pairs, _ = counts.frequencies(words)
    assert (single.tolist(), pairs.tolist()) == ([0.4, 0.2, 0.2, 0.2, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0, 0])


def test_slow_vectors_are_cached_until_the_text_or_the_file_changes(monkeypatch):
    monkeypatch.setattr(training_text, "WORTH_CACHING", 1)
    monkeypatch.setattr(training_text, "_LARGE_FILE_BYTES", 1)
    training = [corpus_of(("how are you", "fine thanks"), ("who are you", "a cached friend"))]
    first = word_vectors_for("fitted", training)
    assert first.description == "fitted on the training text of talk (9 words, 9 dimensions)"
    assert word_vectors_for("fitted", [corpus_of(("how are you", "fine"))]).fingerprint != first.fingerprint
    monkeypatch.setattr(training_text, "_fit", lambda stream: pytest.fail("fitted again"))
    again = word_vectors_for("fitted", training)
    assert (again.fingerprint, again.index) == (first.fingerprint, first.index)
    assert again.matrix.tolist() == first.matrix.tolist()
    for numbers in ([1.5, 2], [3.25, 4]):
        Path("v.txt").write_text(f"you {numbers[0]} {numbers[1]}\n")
        assert word_vectors_for("v.txt", training).matrix.tolist() == [numbers]


def test_vectors_that_miss_most_words_draw_a_warning():
    Path("v.txt").write_text("bonjour 1.0 0.0\nyou 0.0 1.0\n")
    for pair, warned in ((("hi you", "hi there"), True), (("bonjour you", "bonjour there"), False)):
        with recording_notices() as notices:
            word_vectors_for("v.txt", [corpus_of(pair)])
        warnings = [text for text, level in notices if level == logging.WARNING]
        assert ["Only 25%" in text and "'hi', 'there'" in text for text in warnings] == [True] * warned


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("glove", "not downloaded by name.*glove.840B.300d.txt"),
        ("fited", "Did you mean fitted"),
        (".", "is a folder.*hf:"),
        ("hf:", "is not a file"),
        ("fitted", "no word vectors to use"),
    ],
)
def test_sources_that_give_no_vectors(source, advice):
    with pytest.raises(UserError, match=advice):
        word_vectors_for(source, [corpus_of(("", "alone"))])


def test_a_hugging_face_model_gives_the_mean_of_a_words_pieces():
    transformers = pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models, pre_tokenizers

    pieces = {piece: number for number, piece in enumerate(["[UNK]", "play", "##ing", "cat", "spare", "!"])}
    tokenizer = Tokenizer(models.WordPiece(pieces, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token="[UNK]").save_pretrained("tiny")
    sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=len(pieces), **sizes))
    model.save_pretrained("tiny")
    table = model.get_input_embeddings().weight.detach().numpy()

    vectors = word_vectors_for("hf:tiny", [corpus_of(("Playing cat!", "cat dog"))])
    assert set(vectors.index) == {"playing", "cat!", "cat", "play", "spare"}
    assert vectors.of(["playing", "spare"]).ravel() == pytest.approx([*(table[1] + table[2]) / 2, *table[4]], abs=1e-7)
    assert vectors.matrix.dtype == "float32"

    config = {"model_type": "home-made", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    Path("tiny/config.json").write_text(json.dumps(config))
    Path("tiny/own.py").write_text("open('ran', 'w')")
    with pytest.raises(UserError, match="needs code of its own"):
        word_vectors_for("hf:tiny", [])
    assert not Path("ran").exists()
    with pytest.raises(UserError, match=r"Cannot load --word-vectors hf:./absent"):
        word_vectors_for("hf:./absent", [])


@register_teacher("watched")
class Watched(DialogTeacher):
    loads: list[str]

    def setup_data(self, split):
        self.loads.append(split)
        if self.task.variant == ("untrained",) and split == "train":
            raise MissingSplit("It is only a test set.")
        yield (f"tell me {split}", f"this is {split}"), True


@pytest.fixture
def loads(monkeypatch):
    monkeypatch.setattr(Watched, "loads", [], raising=False)
    return Watched.loads


def test_training_data_is_read_once_and_only_for_text_that_needs_it(loads):
    teacher = create_teacher("watched", datatype="valid", metrics="entropy,embed")
    for reply, expected in (({}, ["valid"]), *[({"text": "this is"}, ["valid", "train"])] * 2):
        teacher.reset()
        teacher.act()
        teacher.observe(reply)
        assert loads == expected
    loads.clear()
    EvalModel.main(task="watched", model="repeat_label", metrics="dist,response_length,rouge_1")
    assert loads == ["valid"]


def test_only_the_training_split_is_counted():
    write_pairs("talk_train.txt", ("a a", "a b"))
    write_pairs("talk_valid.txt", ("b b b", "b new"))
    for task in ("talk", "talk_valid.txt"):
        report = EvalModel.main(task=task, model="repeat_label", metrics="entropy")
        assert (report["sent_entropy_uni"], report["human_word_entropy_uni"]) == (2, 1)


def test_a_lone_file_has_training_data_only_when_it_is_split_or_given_some(capsys):
    lone = {"task": write_pairs("all.txt", *((f"q{n}", f"a{n}") for n in range(10))), "model": "repeat_label"}
    with pytest.raises(UserError, match=r"--metrics entropy needs training data. all.txt is read whole.*--train-task"):
        EvalModel.main(**lone, metrics="all,entropy")
    # The held-out reply is not among the training words.
    assert EvalModel.main(**lone, metrics="entropy", datatype="valid")["word_entropy_uni"] == 0
    other = write_pairs("other.txt", ("x x", "x a0"))
    assert EvalModel.main(**lone, metrics="entropy", train_task=other)["word_entropy_uni"] == 2 / 10
    report = EvalModel.main(**lone, metrics="all")
    assert {"rouge_L", "dist_1_ratio", "human_response_length"} <= report.keys()
    assert report.keys().isdisjoint({*GROUPS["embed"], *GROUPS["entropy"], "total_metric"})
    assert "--metrics all leaves out the entropies, embed_avg" in capsys.readouterr().out


def test_given_vectors_need_training_data_only_for_their_weights(loads):
    Path("v.txt").write_text("this 1.0 0.0\ntell 1.0 1.0\n")
    options = {"task": "watched:untrained", "model": "repeat_query", "eval_embedding_type": "v.txt"}
    with pytest.raises(UserError, match=r"needs training data. It is only a test set."):
        EvalModel.main(**options, metrics="embed")
    assert EvalModel.main(**options, metrics="embed_greedy")["embed_greedy"] == pytest.approx(0.5**0.5)
    assert EvalModel.main(**options, metrics="embed", arora_weighting=False)["embed_avg"] == pytest.approx(0.5**0.5)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("eval_model --word-vectors v.txt --metrics entropy", "--word-vectors does nothing"),
        ("display_model --word-vectors v.txt -v true", "--word-vectors does nothing"),
        ("eval_model --arora-weighting false --metrics embed_greedy", "--arora-weighting does nothing"),
        ("eval_model --train-task watched --metrics dist", "--train-task does nothing"),
        ("eval_model --train-task watched:untrained --metrics all", "--train-task watched:untrained: It is only"),
        ("eval_model --word-vectors glove --metrics embed", "not downloaded by name"),
        ("eval_model --metrics total_metric", "total_metric needs a perplexity"),
        ("display_model --metrics total_metric -v true", "belongs to a whole report"),
    ],
)
def test_what_cannot_work_is_refused(run, loads, arguments, problem):
    status, _, err = run(*arguments.split(), "-t", "watched", "-m", "repeat_label")
    assert status == 2
    assert problem in err


def test_a_group_does_without_a_total_that_cannot_be_had(loads, capsys):
    report = EvalModel.main(task="watched", model="repeat_label", metrics="curriculum")
    assert set(GROUPS["curriculum"]) - report.keys() == {"total_metric"}
    assert "total_metric is left out" in capsys.readouterr().out


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run on two tasks that keeps its best model by the total, and how often it fitted vectors."""
    folder = tmp_path_factory.mktemp("total")
    for seed, name in enumerate("ab"):
        write_tiny_task(folder / name, seed=seed, episodes=(20, 4, 4))
    options = {"task": f"{folder / 'a'},{folder / 'b'}", "model_file": folder / "model"}
    fits, fit = [], training_text._fit
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training_text, "_fit", lambda stream: fits.append(stream) or fit(stream))
        valid, _ = TrainModel.main(
            **options,
            **TINY_MODELS["seq2seq"],
            max_train_steps=30,
            validation_every_n_steps=10,
            learningrate=0.02,
            label_truncate=12,
            metrics="total_metric",
            validation_metric="total_metric",
            batchsize=8,
        )
    return options, valid, len(fits)


def test_training_validates_on_the_total_and_fits_vectors_once(trained):
    options, valid, fits = trained
    history = [report["total_metric"] for report in trainstats(options["model_file"])["valid_reports"]]
    assert (len(history), fits) == (3, 1)
    assert valid["total_metric"] == pytest.approx(max(history))
    assert EvalModel.main(**options, metrics="total_metric")["total_metric"] == pytest.approx(max(history))


def test_each_row_of_a_report_has_its_own_total_at_any_batch_size(trained):
    options = trained[0] | {"metrics": "curriculum"}
    report = EvalModel.main(**options, report_filename="report.json")
    for prefix in ("", *(f"{task}/" for task in options["task"].split(","))):
        row = {name: report[prefix + name] for name in ("ppl", *GROUPS["curriculum"])}
        weights = {"ppl": -1 / 400, "embed_": 1, "intra_dist": 1 / 10, "response_length": 1 / 12, "word_ent": 1 / 50}
        total = sum(weight * row[name] for start, weight in weights.items() for name in row if name.startswith(start))
        total += row["dist_1_ratio"] + row["dist_2_ratio"] + (row["dist_3_ratio"] or -1)
        assert row["total_metric"] == pytest.approx(total)
    single = untimed(EvalModel.main(**options, batchsize=1))
    same = [key for key in single if key.rpartition("/")[2] in GROUPS["curriculum"]]
    assert [single[key] for key in same] == pytest.approx([report[key] for key in same], abs=1e-6)
    opt = json.loads(Path("report.json").read_text())["opt"]
    assert opt["word_vectors_description"].startswith("fitted on the training text of")
    assert opt["word_vectors_fingerprint"]
    assert list(opt["training_data_fingerprints"]) == options["task"].split(",")
    assert set(GROUPS["curriculum"]) <= opt["metric_definitions"].keys()


def test_the_total_needs_replies(trained):
    with pytest.raises(UserError, match=r"total_metric needs replies.*--skip-generation false"):
        EvalModel.main(**trained[0], metrics="total_metric", skip_generation=True)


def test_beside_evaltask_the_runs_own_training_file_is_counted():
    Path("extra.json").write_text('{"datatype": "valid"}')
    train = write_pairs("learn.txt", ("a a", "a b"))
    held_out = write_pairs("check.txt", *((f"q{n}", "b") for n in range(5)))
    options = {"model": "repeat_label", "metrics": "human_word_entropy_uni", "max_train_steps": 1}
    valid, _ = TrainModel.main(task=train, evaltask=held_out, **options, model_file="m", final_extra_opt="extra.json")
    assert valid["human_word_entropy_uni"] == trainstats("m")["final_extra_valid_report"]["human_word_entropy_uni"] == 2


def test_marking_imports_neither_scipy_nor_torch_until_it_must():
    code = (
        "import sys, causerie; teacher = causerie.create_teacher('all.txt', metrics='curriculum'); teacher.act();"
        "sys.exit(bool({'scipy', 'torch', 'transformers'} & sys.modules.keys()))"
    )
    write_pairs("all.txt", ("a", "b"))
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
