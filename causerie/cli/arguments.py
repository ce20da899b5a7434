"""The command line as flags and their values.

Which flags exist depends on the model and the tasks, so this step knows none of them. argparse cannot do
that: until `-tr` is declared, it reads `-tr 128` as the task `r`.
"""

import re
from collections.abc import Sequence

from causerie.core.errors import UserError, excerpt

_FLAG = re.compile(r"(--?[A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL)


def split_arguments(arguments: Sequence[str]) -> dict[str, str | bool]:
    """A flag without a value is True. A repeated flag takes its last value."""
    given: dict[str, str | bool] = {}
    waiting: str | None = None
    for argument in arguments:
        if flag := _FLAG.fullmatch(argument):
            name, value = flag.groups()
            given.pop(name, None)
            given[name] = True if value is None else value
            waiting = name if value is None else None
        elif waiting:
            given[waiting], waiting = argument, None
        else:
            raise UserError(
                f"{excerpt(argument)} follows no flag. Write each option as --flag VALUE, "
                "with quotes around a value that holds spaces and with commas, not spaces, in a list."
            )
    return given
