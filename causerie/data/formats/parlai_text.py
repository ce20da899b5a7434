"""ParlAI's text format: one example a line, as `name:value` fields parted by tabs."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from causerie.core.errors import DataError, excerpt, nearest
from causerie.core.message import LIST_FIELDS
from causerie.core.notices import warn_once
from causerie.data.formats.text import read_lines

_KNOWN_FIELDS = ("text", "labels", "label_candidates", "episode_done", "reward")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False, "": False}
_SPACED_FIELD = re.compile(r" (labels|episode_done):")
_SPACED_END = re.compile(r" episode_done:(?i:true|false|[01])\s*$")
_FIELD_NAME = re.compile(r"[\w.\-/]+")
# An episode longer than this, alone in its file, is more likely a file without episode_done.
_LONG_EPISODE = 50


def read_parlai_text(path: Path) -> Iterator[dict[str, Any]]:
    names: set[str] = set(_KNOWN_FIELDS)
    examples = episodes = 0
    for number, line in read_lines(path):
        if not line.strip():
            continue
        try:
            message = _parse_line(line)
        except ValueError as error:
            raise DataError(path, number, str(error)) from None
        if not names.issuperset(message):
            for name in sorted(message.keys() - names):
                _warn_of_near_miss(path, number, name)
            names.update(message)
        examples += 1
        episodes += message["episode_done"]
        yield message
    if examples > _LONG_EPISODE and episodes <= 1:
        warn_once(f"{path} has {examples} examples but hardly an end of an episode. Mark ends with episode_done:True.")


def format_line(message: Mapping[str, Any]) -> str:
    """One example. Fields that are neither text, numbers nor lists of labels are written as their `str`."""
    fields = []
    for name, value in message.items():
        if name in LIST_FIELDS:
            fields.append(f"{name}:{'|'.join(map(_escape, value))}")
        elif name != "episode_done":
            fields.append(f"{name}:{_escape(str(value))}")
    return "\t".join([*fields, "episode_done:True"] if message.get("episode_done") else fields)


def _parse_line(line: str) -> dict[str, Any]:
    message: dict[str, Any] = {}
    for field in filter(None, line.split("\t")):
        name, colon, value = field.partition(":")
        if not colon or (name not in _KNOWN_FIELDS and not _FIELD_NAME.fullmatch(name)):
            raise ValueError(f"{excerpt(field)} is not a name:value field. Write a tab inside a text as \\t.")
        if name in message:
            raise ValueError(f"the field {name} comes twice. Put each example on a line of its own.")
        message[name] = _parse_value(name, value)
    if "text" not in message or "labels" not in message:
        raise ValueError(_explain_missing(line, message))
    if "episode_done" not in message and _SPACED_END.search(line):
        raise ValueError("there is a space, not a tab, before episode_done:. Part fields with tabs.")
    message.setdefault("episode_done", False)
    return message


def _parse_value(name: str, value: str) -> Any:
    if name in LIST_FIELDS:
        return [_unescape(item) for item in value.split("|")]
    if name == "episode_done":
        if value.strip().lower() not in _BOOLEANS:
            raise ValueError(f"episode_done must be True or False, not {excerpt(value)}.")
        return _BOOLEANS[value.strip().lower()]
    if name == "reward":
        try:
            return int(value) if value.strip().lstrip("-").isdecimal() else float(value)
        except ValueError:
            raise ValueError(f"reward must be a number, not {excerpt(value)}.") from None
    return _unescape(value)


def _explain_missing(line: str, message: Mapping[str, Any]) -> str:
    missing = "text" if "text" not in message else "labels"
    if spaced := _SPACED_FIELD.search(line):
        return f"there is a space, not a tab, before {spaced.group(1)}:. Part fields with tabs."
    if lookalike := nearest(missing, [name for name in message if name not in _KNOWN_FIELDS]):
        return f"found {lookalike}: but no {missing}: field. Rename it to {missing}:."
    return f"there is no {missing}: field in {excerpt(line)}. Each line needs text: and labels:, parted by a tab."


def _warn_of_near_miss(path: Path, number: int, name: str) -> None:
    if name not in LIST_FIELDS and (meant := nearest(name.lower(), _KNOWN_FIELDS, cutoff=0.75)):
        warn_once(f"{path}, line {number}: {name} is kept as an extra field. Did you mean {meant}?")


def _unescape(value: str) -> str:
    return value.replace("\\t", "\t").replace("\\n", "\n").replace("__PIPE__", "|")


def _escape(value: str) -> str:
    return value.replace("\t", "\\t").replace("\n", "\\n").replace("|", "__PIPE__")
