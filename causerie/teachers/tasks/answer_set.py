"""Tasks whose every example has the same candidates."""

from collections.abc import Iterable, Iterator
from typing import Any


def offering(answers: Iterable[str], messages: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Give each labelled message the different `answers` as candidates, with its own labels if they lack them."""
    known = dict.fromkeys(answers)
    # One object for all rows, which the corpus then stores once.
    candidates = tuple(known)
    for message in messages:
        labels = message.get("labels") or ()
        unlisted = tuple(label for label in labels if label not in known)
        yield {**message, "label_candidates": candidates + unlisted} if labels else message
