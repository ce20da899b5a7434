"""The two helper classes that nearly every ParlAI teacher imports."""

import os
from typing import IO, Any

from causerie.teachers.task import Datatype


class DatatypeHelper:
    @staticmethod
    def fold(datatype: str) -> str:
        return Datatype.parse(datatype).split

    @staticmethod
    def is_training(datatype: str) -> bool:
        return Datatype.parse(datatype).training

    @staticmethod
    def is_streaming(datatype: str) -> bool:
        return "stream" in datatype.split(":")


class PathManager:
    """Local files only."""

    exists = staticmethod(os.path.exists)
    isfile = staticmethod(os.path.isfile)
    isdir = staticmethod(os.path.isdir)
    ls = staticmethod(os.listdir)

    @staticmethod
    def open(path: str, mode: str = "r", **settings: Any) -> IO[Any]:
        return open(path, mode, **settings)

    @staticmethod
    def mkdirs(path: str) -> None:
        os.makedirs(path, exist_ok=True)
