"""How far a mean over examples might lie from that over all such examples."""

import numpy as np

_RESAMPLES, _CONFIDENCE = 2000, 0.95


def mean_interval(values: np.ndarray) -> tuple[float, float]:
    """The 95% percentile bootstrap interval, from a fixed seed. For a paired one, give the differences."""
    from scipy import stats

    found = stats.bootstrap(
        [values], np.mean, n_resamples=_RESAMPLES, confidence_level=_CONFIDENCE, method="percentile", batch=100, rng=0
    )
    return float(found.confidence_interval.low), float(found.confidence_interval.high)
