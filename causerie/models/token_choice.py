"""One step of decoding: which tokens are ruled out, and which are taken."""

from torch import Tensor

from causerie.models.head import NEVER
from causerie.models.options import DecodingOptions

# The nucleus nearly always lies within this many tokens, and finding them is far cheaper than sorting all.
_USUAL_NUCLEUS = 512


def block_ngrams(log_probabilities: Tensor, written: Tensor, source: Tensor, size: int) -> None:
    """Rule out, in place, each token that would complete an n-gram of `source`.

    `log_probabilities` and `written` are (dialogs, hypotheses, ...). `source` is too, or has one row for
    all of a dialog's hypotheses; -1 pads it.
    """
    if source.shape[2] < size or written.shape[2] < size - 1:
        return
    ngrams = source.unfold(2, size, 1).expand(-1, written.shape[1], -1, -1)
    endings = written[:, :, None, written.shape[2] - size + 1 :]
    matches = (ngrams[..., :-1] == endings).all(3) & (ngrams[..., -1] >= 0)
    dialogs, hypotheses, places = matches.nonzero(as_tuple=True)
    log_probabilities[dialogs, hypotheses, ngrams[dialogs, hypotheses, places, -1]] = NEVER


def best_continuations(log_probabilities: Tensor, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each dialog, best first: which hypotheses go on, with which tokens, and their new scores."""
    width = scores.shape[1]
    # No hypothesis can supply more than all of the winners.
    gains, tokens = log_probabilities.topk(min(width, log_probabilities.shape[2]))
    new_scores, winners = (scores[..., None] + gains).flatten(1).topk(width)
    return winners // gains.shape[2], tokens.flatten(1).gather(1, winners), new_scores


def sample(log_probabilities: Tensor, uniforms: Tensor, options: DecodingOptions) -> tuple[Tensor, Tensor]:
    """Tokens and their log-probabilities. Each row spends its own number from [0, 1), so rows stay independent."""
    vocabulary = log_probabilities.shape[-1]
    if options.inference == "topk":
        top, tokens = log_probabilities.topk(min(options.topk, vocabulary))
        weights = top.softmax(-1)
    else:
        probabilities = log_probabilities.softmax(-1)
        weights, tokens = probabilities.topk(min(_USUAL_NUCLEUS, vocabulary))
        if weights.sum(-1).min() < options.topp:
            weights, tokens = probabilities.sort(descending=True)
        weights = weights * (weights.cumsum(-1) - weights < options.topp)
    cumulative = weights.cumsum(-1)
    places = (cumulative < uniforms[..., None] * cumulative[..., -1:]).sum(-1, keepdim=True)
    chosen = tokens.gather(-1, places)
    return chosen[..., 0], log_probabilities.gather(-1, chosen)[..., 0]
