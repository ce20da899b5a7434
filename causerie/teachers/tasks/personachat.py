"""Persona-Chat (Zhang et al., 2018; CC BY 4.0)."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from causerie.core.errors import MissingSplit
from causerie.data.formats.fbdialog import read_fbdialog
from causerie.teachers.dialog import DialogTeacher


class PersonaChatTeacher(DialogTeacher):
    """People getting to know each other, each playing a persona."""

    def source_files(self, split: str) -> Sequence[Path]:
        whose = self.task.choose_variant("self", "both")
        folder = self.task.datapath / "Persona-Chat" / "personachat"
        paths = [folder / f"{split}_{whose}_original{ending}.txt" for ending in ("", "_no_cands")]
        for path in paths:
            if path.is_file():
                return [path]
        raise MissingSplit(f"personachat: there is no file {paths[0]}. Point --datapath at its folder.")

    def setup_data(self, split: str) -> Iterable[dict[str, Any]]:
        return read_fbdialog(self.source_files(split)[0])
