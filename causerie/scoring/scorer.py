"""The metrics of one reply, and the names by which `--metrics` chooses them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from causerie.core.errors import UserError, did_you_mean
from causerie.core.metrics import Distinct, Mean, Metric
from causerie.scoring.overlap import exact_match, ngrams, normalise, precision_recall_f1, sentence_bleu

HITS_AT = (1, 5, 10, 100)

_BLEU = ("bleu-1", "bleu-2", "bleu-3", "bleu-4")
_ROUGE = ("rouge_1", "rouge_2", "rouge_L")
_DISTINCT = ("interdistinct-1", "interdistinct-2", "intradistinct-1", "intradistinct-2")
GROUPS = {
    "default": ("bleu-4",),
    "bleu": _BLEU,
    "rouge": _ROUGE,
    "distinct": _DISTINCT,
    "all": (*_BLEU, *_ROUGE, *_DISTINCT),
}
ALWAYS_ON = (
    *("exs", "accuracy", "precision", "recall", "f1", "loss", "ppl", "token_acc", "token_em"),
    *(f"hits@{rank}" for rank in HITS_AT),
)
"""Reported whenever the agent's replies allow, whatever `--metrics` says."""


def select_metrics(names: Iterable[str]) -> frozenset[str]:
    """The optional metrics that these names and groups stand for."""
    known = {name.lower().replace("_", "-"): (name,) for name in (*GROUPS["all"], *ALWAYS_ON)} | GROUPS
    chosen: set[str] = set()
    for name in names:
        spelling = name.lower().replace("_", "-")
        if spelling not in known:
            raise UserError(
                f"--metrics has no {name!r}.{did_you_mean(spelling, known)} "
                f"Choose from the groups {', '.join(GROUPS)} or the names {', '.join(GROUPS['all'])}."
            )
        chosen.update(known[spelling])
    return frozenset(chosen - set(ALWAYS_ON))


class Scorer:
    def __init__(self, names: Iterable[str] = ("default",)) -> None:
        self.optional = select_metrics(names)

    def score(self, reply: Mapping[str, Any], references: Sequence[str]) -> dict[str, Metric]:
        """Metrics for the reply's `text` and ranked `text_candidates`, whichever it has."""
        metrics: dict[str, Metric] = {}
        if (text := reply.get("text")) is not None:
            metrics |= self._score_text(text, references)
        if (ranked := reply.get("text_candidates")) is not None:
            right = set(map(normalise, references))
            hits = [normalise(candidate) in right for candidate in ranked[: HITS_AT[-1]]]
            metrics |= {f"hits@{rank}": Mean(any(hits[:rank])) for rank in HITS_AT}
        return metrics

    def _score_text(self, text: str, references: Sequence[str]) -> dict[str, Metric]:
        values = {"accuracy": float(exact_match(text, references))}
        values.update(zip(("precision", "recall", "f1"), precision_recall_f1(text, references), strict=True))
        for order, name in enumerate(_BLEU, start=1):
            if name in self.optional:
                values[name] = sentence_bleu(text, references, order)
        if not self.optional.isdisjoint(_ROUGE):
            from causerie.scoring.rouge import rouge_recalls

            recalls = zip(_ROUGE, rouge_recalls(text, references), strict=True)
            values.update((name, recall) for name, recall in recalls if name in self.optional)
        metrics: dict[str, Metric] = {name: Mean(value) for name, value in values.items()}
        for name in _DISTINCT:
            if name in self.optional:
                distinct = Distinct(ngrams(normalise(text).split(), int(name[-1])))
                metrics[name] = distinct if name.startswith("inter") else Mean(distinct.value())
        return metrics
