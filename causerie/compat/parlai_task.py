"""`--task parlai:NAME`: any task of an installed ParlAI, read through once."""

import contextlib
import io
import sys
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any

from causerie.compat.teachers import one_epoch
from causerie.core.errors import UserError
from causerie.core.notices import warn_once
from causerie.core.options import RunOptions, option
from causerie.teachers.dialog import DialogTeacher


class ParlaiTaskOptions(RunOptions):
    """Tasks of ParlAI"""

    parlai_options: tuple[str, ...] = option((), help="key=value options for every parlai: task, parted by commas.")

    def check(self) -> None:
        for setting in self.parlai_options:
            if "=" not in setting:
                raise UserError(f"--parlai-options takes key=value items, not {setting!r}.")


class ParlaiTaskTeacher(DialogTeacher):
    """Any task of an installed ParlAI, as parlai:NAME."""

    options: ParlaiTaskOptions = ParlaiTaskOptions()

    def setup_data(self, split: str) -> Iterator[Mapping[str, Any]]:
        words = [part for part in self.task.variant if "=" not in part]
        if not all(words) or not words:
            raise UserError("--task parlai needs the name of one of ParlAI's tasks, as in parlai:squad.")
        if find_spec("parlai") is None:
            raise UserError(
                f"--task {self.task.name} needs ParlAI. Install it on Python 3.11 with `pip install --no-deps "
                "parlai==1.7.2`, and add the packages that docs/moving-from-parlai.md lists."
            )
        # ParlAI reads a semicolon in a value as a colon.
        settings = [setting.replace(":", ";") for setting in self.options.parlai_options]
        settings += [part for part in self.task.variant if "=" in part]
        try:
            # ParlAI reports its progress on standard output, where our results go.
            with contextlib.redirect_stdout(sys.stderr):
                yield from one_epoch(self._create(words, settings, split))
        except ModuleNotFoundError as error:
            if (error.name or "").startswith("parlai.tasks."):
                raise UserError(f"--task {self.task.name}: ParlAI has no task {words[0]!r}. Check the name.") from error
            raise UserError(f"--task {self.task.name}: ParlAI needs {error.name or error}. Install it.") from error
        except Exception as error:  # ParlAI has no kind of error for a user's mistakes.
            raise UserError(
                f"--task {self.task.name} failed in ParlAI with {type(error).__name__}: {error} (--debug shows where)"
            ) from error

    def _create(self, words: list[str], settings: list[str], split: str) -> Any:
        from parlai.core.params import ParlaiParser
        from parlai.core.teachers import create_task_agent_from_taskname

        datatype = "train:ordered" if split == "train" else split
        arguments = ["--task", ":".join(words), "--datatype", datatype, "--datapath", str(self.task.datapath)]
        complaint = io.StringIO()
        try:
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(complaint):
                opt = ParlaiParser().parse_args(arguments)
        except SystemExit:
            raise ValueError(complaint.getvalue().strip().rpartition("\n")[2]) from None
        for key in (setting.partition("=")[0].replace("-", "_") for setting in settings):
            if key not in opt:
                warn_once(f"ParlAI declares no option {key} for {self.task.name}. It is passed on, perhaps in vain.")
        opt["task"] = ":".join([*words, *settings])
        teachers = create_task_agent_from_taskname(opt)
        if len(teachers) != 1:
            raise ValueError(f"the task has {len(teachers)} agents, and only a lone teacher can be read.")
        return teachers[0]
