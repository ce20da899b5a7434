"""torch's optimisers under ParlAI's names."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from torch import nn, optim

from causerie.runtime.eager_optimizer import Adam, AdamW
from causerie.runtime.muon import Muon
from causerie.runtime.options import OptimizerOptions
from causerie.runtime.quasi_hyperbolic import QuasiHyperbolic


def build_optimizer(
    network: nn.Module, options: OptimizerOptions, head: Collection[nn.Parameter] = ()
) -> optim.Optimizer:
    """The groups that hold the `head` are marked `is_head`, if it has a rate of its own."""
    betas, eps, momentum = (options.betas[0], options.betas[1]), options.adam_eps, options.momentum
    parameters = _groups(network, options, set(head))
    if options.optimizer == "muon":
        return Muon(network, lr=options.learning_rate, betas=betas, eps=eps, weight_decay=options.weight_decay)
    if options.optimizer == "rprop":
        return optim.Rprop(parameters, lr=options.learning_rate)
    makers: dict[str, Callable[..., optim.Optimizer]] = {
        "adamw": partial(AdamW, betas=betas, eps=eps, fused=True),
        "adam": partial(Adam, betas=betas, eps=eps, amsgrad=True, fused=True),
        "adamax": partial(optim.Adamax, betas=betas, eps=eps),
        "nadam": partial(optim.NAdam, betas=betas, eps=eps),
        "radam": partial(optim.RAdam, betas=betas, eps=eps),
        "sgd": partial(optim.SGD, momentum=momentum, nesterov=options.nesterov and momentum > 0),
        "rmsprop": partial(optim.RMSprop, momentum=momentum),
        "adagrad": optim.Adagrad,
        "adadelta": optim.Adadelta,
        "adafactor": optim.Adafactor,
        "asgd": optim.ASGD,
        "qhm": partial(QuasiHyperbolic, betas=(momentum,), nus=options.nus),
        "qhadam": partial(QuasiHyperbolic, betas=betas, nus=options.nus, eps=eps),
    }
    return makers[options.optimizer](parameters, lr=options.learning_rate, weight_decay=options.weight_decay)


def _groups(network: nn.Module, options: OptimizerOptions, head: set[nn.Parameter]) -> list[dict[str, Any]]:
    groups: dict[tuple[bool, bool], dict[str, Any]] = {}
    for parameter in (each for each in network.parameters() if each.requires_grad):
        is_head = options.head_learning_rate is not None and parameter in head
        is_spared = bool(options.weight_decay) and not options.decay_vectors and parameter.dim() <= 1
        empty = {"params": [], "is_head": is_head, **({"weight_decay": 0.0} if is_spared else {})}
        groups.setdefault((is_head, is_spared), empty)["params"].append(parameter)
    return list(groups.values())
