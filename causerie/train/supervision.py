"""Building the world in which an agent learns from a teacher's labels."""

import logging
from dataclasses import replace

from causerie.agents.agent import Agent
from causerie.agents.trainable import TrainableAgent
from causerie.core.errors import UserError
from causerie.data.batching import BatchPlan
from causerie.runtime.ranks import current_ranks
from causerie.runtime.updater import Updater
from causerie.teachers.teacher import Teacher
from causerie.train.options import BatchOptions, Learning
from causerie.train.scaling import spread
from causerie.train.triggers import Counters, share_done
from causerie.worlds.custom import TrainingWorld
from causerie.worlds.exchange import ExchangeWorld
from causerie.worlds.supervised import SupervisedWorld
from causerie.worlds.world import World

log = logging.getLogger(__name__)


def supervised_world(
    teacher: Teacher, agent: Agent, learning: Learning, own: type[TrainingWorld] | None = None
) -> World:
    """`own` is a user's world, to take the usual one's place."""
    teacher.follow(training_plan(teacher, agent, learning.batches, learning.seed), endless=True)
    if not isinstance(agent, TrainableAgent):
        return ExchangeWorld(teacher, agent)
    agent.begin_training(teacher.corpora)
    if own:
        return own(teacher, agent, updater_for(agent, learning))
    return SupervisedWorld(teacher, agent, updater_for(agent, learning), learning.batches.update_frequency)


def updater_for(agent: TrainableAgent, learning: Learning) -> Updater:
    optimizer, limits, ranks = learning.optimizer, learning.limits, current_ranks()
    schedule = optimizer.schedule.for_run(has_end=share_done(limits, Counters()) is not None)
    weights = sum(parameter.numel() for parameter in agent.network.parameters())
    trained = sum(parameter.numel() for parameter in agent.network.parameters() if parameter.requires_grad)
    of_which = f", of which {trained:,} are trained" if trained < weights else ""
    each = f", in each of {ranks.count} ranks ({learning.scaling.ddp_backend})" if ranks.count > 1 else ""
    log.info("%s has %s weights%s, on %s%s.", agent.id, f"{weights:,}", of_which, agent.placement, each)
    agent.parallel = spread(agent, learning.scaling)
    optimizer = replace(optimizer, schedule=schedule)
    return Updater(agent.network, optimizer, agent.placement, head=agent.head_parameters(), parallel=agent.parallel)


def training_plan(teacher: Teacher, agent: Agent, batches: BatchOptions, seed: int) -> BatchPlan:
    """The teacher serves a whole update's examples at once, so their order does not depend on --update-freq."""
    examples, tokens = batches.batch_size, batches.batch_tokens
    if tokens or batches.dynamic_batching == "full":
        packings = [agent.packing(corpus, True) for corpus in teacher.corpora]
        costs = [
            int(packing.tokens.sum()) / len(packing.groups.values) for packing in packings if packing.tokens is not None
        ]
        if not costs:
            raise UserError(f"{agent.id} has no tokens to count. Drop --batch-tokens and --dynamic-batching full.")
        if examples and not tokens:
            size = examples * sum(cost * weight for cost, weight in zip(costs, teacher.weights, strict=True))
            examples, tokens = None, max(1, round(size))
    return BatchPlan(
        examples=examples and examples * batches.update_frequency,
        tokens=tokens and tokens * batches.update_frequency,
        pack=agent.packing,
        sort_by_length=batches.dynamic_batching != "off",
        shuffle=not teacher.task.datatype.ordered,
        seed=seed,
    ).for_ranks(current_ranks().count)
