"""How sure a trained model is of each example's label."""

import numpy as np

from causerie.agents.agent import Agent
from causerie.core.batch import Batch
from causerie.core.errors import UserError
from causerie.core.progress import with_progress
from causerie.data.batching import BatchPlan, sweep
from causerie.data.corpus import Corpus

_PLAN = BatchPlan(examples=64, sort_by_length=True)


def mean_losses(agent: Agent, corpus: Corpus) -> np.ndarray:
    """For each labelled example, in the order of the data: its label's loss over its own length, without dropout."""
    losses = np.zeros(len(corpus))
    batches = (
        Batch([corpus], groups, seed=0, wants_text=False) for groups in sweep([agent.packing(corpus, True)], _PLAN)
    )
    for batch in with_progress(batches, int(corpus.labelled.sum()), f"Scoring the confidence for {corpus.name}", len):
        columns = agent.batch_act(batch).columns
        if "loss" not in columns:
            raise UserError(f"{agent.id} reports no loss, so it has no confidence. Give a generator's model file.")
        totals, counts, _ = columns["loss"]
        losses[[row.number for row in batch.rows]] = np.array(totals.tolist()) / np.maximum(1, counts.tolist())
    if not np.isfinite(losses).all():
        raise UserError("The confidence model's losses are not finite. Give another with --confidence-model-file.")
    return losses[corpus.labelled]
