"""torch's optimisers without the wrappers that shield them from its compiler.

The wrappers import that compiler, which costs each run seconds and 70 MB. We never compile an optimiser's step.
"""

from inspect import unwrap

import torch
from torch import optim


class EagerOptimizer(optim.Optimizer):
    add_param_group = unwrap(optim.Optimizer.add_param_group)
    zero_grad = unwrap(optim.Optimizer.zero_grad)
    state_dict = unwrap(optim.Optimizer.state_dict)
    load_state_dict = unwrap(optim.Optimizer.load_state_dict)


class Adam(EagerOptimizer, optim.Adam):
    step = torch.no_grad()(unwrap(optim.Adam.step))


class AdamW(EagerOptimizer, optim.AdamW):
    step = torch.no_grad()(unwrap(optim.AdamW.step))
