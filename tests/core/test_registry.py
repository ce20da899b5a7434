import sys

import pytest

from causerie.core.errors import UserError
from causerie.core.registry import Registry, import_object


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_names_are_found_protected_and_suggested():
    registry = Registry("model", "causerie.nothing", {"errors": "causerie.core.errors:UserError"})
    registry.register("mine")(int)
    assert (registry.find("errors"), registry.find("mine"), registry.find("builtins:str")) == (UserError, int, str)
    with pytest.raises(UserError, match="built in"):
        registry.register("errors")
    with pytest.raises(UserError, match="Did you mean errors"):
        registry.find("erors")


@pytest.mark.parametrize("name", ["twin_bot.py", "random.py", "my-bot.py"])
def test_the_named_file_is_loaded_whatever_shares_its_name(tmp_path, name):
    for folder in ("one", "two"):
        path = tmp_path / folder / name
        path.parent.mkdir()
        path.write_text(f"class Bot:\n    home = {folder!r}\n")
        assert import_object(f"{path}:Bot").home == folder
        assert import_object(f"{path}:Bot") is import_object(f"{path}:Bot")


@pytest.mark.parametrize(
    ("path", "words"),
    [("absent.py:Bot", "no file"), ("absent_module:Bot", "Install it"), ("json:lods", "Did you mean loads")],
)
def test_a_bad_import_path_is_explained(path, words):
    with pytest.raises(UserError, match=words):
        import_object(path)
