"""`total_metric`: the one number by which Cai et al. (AAAI 2020) reward a curriculum."""

from collections.abc import Iterable

from causerie.core.metrics import Report
from causerie.scoring.selection import EMBED, INTRA_DIST, LENGTH, TOTAL, WORD_ENTROPY

DEFAULT_LENGTH = 100
# With fewer different trigrams than this, a model has collapsed to a few replies.
_COLLAPSED = 0.001


def total_metrics(report: Report, tasks: Iterable[str], label_truncate: int | None) -> Report:
    """The total of the report's plain keys, and of each task's own, wherever there are both text and a perplexity."""
    longest = label_truncate if label_truncate and label_truncate > 0 else DEFAULT_LENGTH
    prefixes = ("", *(f"{task}/" for task in tasks))
    complete = (prefix for prefix in prefixes if all(prefix + name in report for name in ("ppl", *WORD_ENTROPY)))
    return {prefix + TOTAL: _total(report, prefix, longest) for prefix in complete}


def _total(report: Report, prefix: str, longest: int) -> float:
    def sum_of(*names: str) -> float:
        # An embedding score is absent if every example was skipped.
        return sum(report.get(prefix + name, 0.0) for name in names)

    trigrams = sum_of("dist_3_ratio")
    return (
        -sum_of("ppl") / 400
        + sum_of("dist_1_ratio", "dist_2_ratio")
        + (-1 if trigrams < _COLLAPSED else trigrams)
        + sum_of(*EMBED)
        + sum_of(*INTRA_DIST) / 10
        + sum_of(LENGTH) / longest
        + sum_of(*WORD_ENTROPY) / 50
    )
