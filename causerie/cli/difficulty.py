"""Scoring examples for a command, which may mean training a model for their confidence first."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from causerie.cli.command import Command
from causerie.cli.model_command import Origin
from causerie.core.errors import UserError
from causerie.core.fingerprint import file_fingerprint
from causerie.core.options import all_flags
from causerie.data.corpus import Corpus
from causerie.runtime.options import DeviceOptions
from causerie.teachers.curriculum.difficulty import ConfidenceModel, Difficulty, Scores
from causerie.teachers.curriculum.options import CONFIDENCE, ConfidenceOptions, DifficultyOptions

log = logging.getLogger(__name__)

_PUBLISHED_MODELS = {"transformer": "transformer/generator"}
# The model's own reports are of no interest, so they are cut short.
_BRIEFLY = {"validation_every_n_steps": -1, "validation_max_exs": 64, "short_final_eval": True, "skip_generation": True}


def check_difficulty(command: Command, options: DifficultyOptions, model: str) -> None:
    """Refuse what is wrong with these options before any work is done."""
    if not options.uses(CONFIDENCE):
        command.refuse_idle(ConfidenceOptions(), "without --curriculum confidence. Give both, or neither.")
    elif path := options.confidence.confidence_model_file:
        if not Path(path).is_file():
            raise UserError(f"--confidence-model-file {path} is not a file. Give a trained model, or drop the flag.")
    elif (named := options.confidence_architecture) and _PUBLISHED_MODELS.get(named, named) != model:
        raise UserError(
            f"loss_of_{named} needs a trained {named}, and the model here is {model}. "
            "Give one with --confidence-model-file, or name the attribute confidence."
        )


def score_examples(
    command: Command,
    options: DifficultyOptions,
    corpora: Sequence[Corpus],
    *,
    training: Mapping[str, Any],
    limits: Mapping[str, Any],
    keep_beside: str | None,
) -> Scores:
    """A confidence model trains with the options `training`, and up to `limits` unless it has a budget of its own."""
    values, confidence = command.settings.values, options.confidence
    if confidence.confidence_train_steps or confidence.confidence_train_time:
        limits = {
            "max_train_steps": confidence.confidence_train_steps,
            "max_train_time": confidence.confidence_train_time,
        }

    def confidence_model() -> ConfidenceModel:
        if confidence.confidence_model_file:
            return _load(command, confidence.confidence_model_file)
        prefix = keep_beside or f"{command.cleanup.enter_context(tempfile.TemporaryDirectory())}/model"
        return _load(command, _train(f"{prefix}.confidence", {**training, **limits, "loglevel": values["loglevel"]}))

    sparse = bool(values["window_turns"]) and values["window_stride"] > 1
    difficulty = Difficulty(
        corpora, word_vectors=values["word_vectors"], confidence_model=confidence_model, count_contexts=sparse
    )
    return difficulty.score(options.attributes)


def _train(path: str, options: Mapping[str, Any]) -> str:
    """An ordinary run, so one that was interrupted resumes and one that is finished ends at once."""
    from causerie.cli.commands.train_model import TrainModel

    log.info("Training %s, without a curriculum, for the confidence scores.", path)
    TrainModel.main(**{**options, **_BRIEFLY}, model_file=path)
    log.info("The confidence model is ready.")
    return path


def _load(command: Command, path: str) -> ConfidenceModel:
    from causerie.cli.create import create_agent
    from causerie.train.curriculum.confidence import mean_losses

    saved = Origin.read(path, "--confidence-model-file").saved
    device = command.settings.chosen_values(flag.key for flag in all_flags(DeviceOptions()))
    agent = create_agent(model_file=path, loglevel=command.settings.values["loglevel"], **device)
    fingerprint = file_fingerprint(path)
    description = f"{path} ({saved.model}, fingerprint {fingerprint[:8]})"
    return ConfidenceModel(description, fingerprint + str(device.get("fp16", False)), partial(mean_losses, agent))
