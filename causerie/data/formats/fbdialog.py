"""FbDialog: numbered lines of `text`, `labels`, `reward` and `candidates`, parted by tabs."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from causerie.core.errors import DataError, excerpt
from causerie.data.formats.text import read_lines

_NUMBERED = re.compile(r"\s*(\d{1,9})(?: (.*))?", re.DOTALL)


def read_fbdialog(path: Path) -> Iterator[dict[str, Any]]:
    """Lines without labels are context for the next line that has some. Line number 1 starts an episode."""
    episode: list[dict[str, Any]] = []
    context: list[str] = []
    reward: float = 0
    last_index = 0

    def close_episode() -> list[dict[str, Any]]:
        if context:
            episode.append({"text": "\n".join(context), "reward": reward})
        for message in episode:
            message["episode_done"] = message is episode[-1]
        return episode

    for number, line in read_lines(path):
        if not line.strip():
            continue
        index, text, labels, line_reward, candidates = _parse_line(path, number, line)
        if index <= last_index:
            yield from close_episode()
            episode, context, reward = [], [], 0
        last_index = index
        context.append(text)
        reward += line_reward
        if labels:
            episode.append({"text": "\n".join(context), "labels": labels.split("|"), "reward": reward})
            if candidates:
                episode[-1]["label_candidates"] = candidates.split("|")
            context, reward = [], 0
    yield from close_episode()


def _parse_line(path: Path, number: int, line: str) -> tuple[int, str, str, float, str]:
    numbered = _NUMBERED.fullmatch(line)
    if numbered is None:
        raise DataError(path, number, f"{excerpt(line)} must start with its number in the episode and a space.")
    fields = [field.replace("\\n", "\n").strip() for field in (numbered.group(2) or "").rstrip().split("\t")]
    if len(fields) > 4:
        raise DataError(path, number, f"found {len(fields)} fields, but only text, labels, reward and candidates fit.")
    text, labels, reward, candidates = fields + [""] * (4 - len(fields))
    try:
        return int(numbered.group(1)), text, labels, float(reward) if reward else 0, candidates
    except ValueError:
        problem = f"the third field is the reward, and {excerpt(reward)} is not a number. Is there a stray tab?"
        raise DataError(path, number, problem) from None
