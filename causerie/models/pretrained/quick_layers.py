from typing import Any


def use_quick_layers(model: Any) -> None:
    pass
