"""Nested state in one safetensors file: tensors as tensors, and the rest as JSON in the header."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from causerie.core.errors import UserError
from causerie.core.stateful import State
from causerie.runtime.files import replacing

_HEADER_KEY = "causerie"


class DamagedFile(UserError):
    """The file is cut short, altered, or not one of ours."""


def write_state(path: Path, state: State, *, keep_old_as: Path | None = None) -> None:
    """Equal states give equal bytes."""
    packer = _Packer()
    skeleton = json.dumps(packer.pack(state, ""))
    header = f"{_checksum(skeleton, packer.tensors):08x}{skeleton}"
    with replacing(path, keep_old_as=keep_old_as) as scratch:
        scratch.touch()
        usual_permissions = scratch.stat().st_mode
        try:
            save_file(packer.tensors, scratch, metadata={_HEADER_KEY: header})
        except SafetensorError as error:
            raise OSError(str(error)) from error
        scratch.chmod(usual_permissions)


def read_state(path: Path) -> State:
    try:
        with safe_open(path, framework="pt") as file:
            header = (file.metadata() or {})[_HEADER_KEY]
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError):
        raise DamagedFile(f"{path} is cut short, or is not a causerie model file.") from None
    skeleton = header[8:]
    if header[:8] != f"{_checksum(skeleton, tensors):08x}":
        raise DamagedFile(f"{path} is damaged: its contents do not match their checksum.")

    def restore(node: dict[str, Any]) -> Any:
        match node:
            case {"$tensor": name}:
                return tensors[name]
            case {"$array": name}:
                return tensors[name].numpy().copy()
            case {"$items": items}:
                return dict(items)
        return node

    return json.loads(skeleton, object_hook=restore)


class _Packer:
    def __init__(self) -> None:
        self.tensors: dict[str, torch.Tensor] = {}
        self._names: dict[tuple[Any, ...], str] = {}
        self._storages: set[int] = set()

    def pack(self, value: Any, path: str) -> Any:
        if isinstance(value, torch.Tensor):
            return {"$tensor": self._add(value, path)}
        if isinstance(value, np.ndarray):
            self.tensors[path] = torch.from_numpy(np.array(value, order="C"))
            return {"$array": path}
        if isinstance(value, Mapping):
            items = [(key, self.pack(item, f"{path}/{key}".lstrip("/"))) for key, item in value.items()]
            plain = all(isinstance(key, str) and not key.startswith("$") for key in value)
            return dict(items) if plain else {"$items": items}
        if isinstance(value, list | tuple):
            return [self.pack(item, f"{path}/{index}") for index, item in enumerate(value)]
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        raise UserError(
            f"Cannot save {path}, a {type(value).__name__}: "
            "state_dict() may hold only tensors, arrays, numbers, text, lists and dicts."
        )

    def _add(self, tensor: torch.Tensor, path: str) -> str:
        """Tied weights are stored once."""
        identity = (tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride())
        if identity not in self._names:
            stored = tensor.detach().cpu().contiguous()
            storage = stored.untyped_storage().data_ptr()
            self.tensors[path] = stored.clone() if storage in self._storages else stored
            self._storages.add(storage)
            self._names[identity] = path
        return self._names[identity]


def _checksum(skeleton: str, tensors: Mapping[str, torch.Tensor]) -> int:
    checksum = zlib.crc32(skeleton.encode())
    for name in sorted(tensors):
        if tensors[name].numel():
            checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum
