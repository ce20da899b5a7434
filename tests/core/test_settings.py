from typing import Literal

import pytest

from causerie.core.errors import UserError
from causerie.core.flag import Scope
from causerie.core.options import Options, dump, option
from causerie.core.settings import Settings


class Shape(Options):
    width: int = option(8, "--embedding-size", "-esz", minimum=1, scope=Scope.ARCHITECTURE)


class Example(Options):
    mode: Literal["greedy", "beam"] = "greedy"
    beam_size: int = option(1, minimum=1, needs=("mode", ("beam",)))
    topp: float = option(0.9, above=0, maximum=1)
    both: int | None = option(None, limit=True, implies=lambda size: {"left": size, "right": size})
    left: int | None = option(5, limit=True)
    right: int | None = option(6, limit=True)
    loud: bool = False
    volume: int = option(0, needs=("loud", None), scope=Scope.RUN)
    names: tuple[str, ...] = ()
    shape: Shape = Shape()


def resolve(*layers, saved=None):
    settings = Settings([Example()])
    settings.inherit(saved or {}, "the file", Scope.ARCHITECTURE, Scope.MODEL)
    for layer in layers:
        settings.give(layer)
    settings.check()
    return settings.build(Example())


@pytest.mark.parametrize("spelling", ["--embedding-size", "--embedding_size", "embedding_size", "-esz", "width"])
def test_every_spelling_reaches_a_nested_group(spelling):
    assert resolve({spelling: "32"}).shape.width == 32


def test_each_layer_overrides_the_ones_before():
    settings = Settings([Example()])
    settings.suggest({"topp": 0.1, "left": 1, "right": 1, "names": "x", "absent": 1})
    settings.inherit({"left": 2, "right": 2, "names": ["y"], "volume": 2}, "the file", Scope.MODEL)
    settings.give({"right": 3, "names": "z"}, explicit=False)
    settings.give({"names": "a, b", "right": None})
    assert settings.build(Example()) == Example(topp=0.1, left=2, right=3, names=("a", "b"))


def test_implied_values_yield_only_to_their_own_layer_and_later_ones():
    def sides(*layers):
        options = resolve(*layers)
        return options.left, options.right

    assert sides({"left": 1, "both": 9}) == sides({"both": 9}, {"left": 1}) == (1, 9)
    assert sides({"left": 1}, {"both": 9}) == (9, 9)
    assert sides({"both": -1}) == (None, None)


def test_a_flag_that_would_do_nothing_is_refused_unless_it_came_from_a_file():
    assert resolve({"beam_size": 3, "mode": "beam"}).beam_size == 3
    assert resolve({"beam_size": 1}) == Example()
    settings = Settings([Example()])
    settings.give({"beam_size": 3}, explicit=False)
    settings.check()
    settings.give({"beam_size": 3})
    with pytest.raises(UserError, match="--beam-size does nothing with --mode greedy"):
        settings.check()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"topp": "20"}, "--topp must be above 0 and at most 1, not 20"),
        ({"topp": 0}, "--topp must be above 0"),
        ({"topp": "nan"}, "--topp must be a number"),
        ({"-esz": 0}, "--embedding-size must be at least 1"),
        ({"left": "1.5"}, "--left must be a whole number"),
        ({"left": False}, "--left must be a whole number"),
        ({"left": True}, "--left needs a value"),
        ({"loud": "maybe"}, "--loud must be true or false"),
        ({"mode": "bean"}, "--mode must be one of greedy, beam"),
        ({"volume": 3}, "--volume does nothing without --loud"),
        ({"beam_siz": 3}, "Unknown option --beam-siz. Did you mean --beam-size?"),
    ],
)
def test_a_mistake_names_the_long_flag(given, words):
    with pytest.raises(UserError) as error:
        resolve(given)
    assert words in str(error.value)


def test_ranges_hold_in_python_too():
    with pytest.raises(UserError, match="--topp"):
        Example(topp=2)


def test_large_whole_numbers_keep_their_digits():
    assert resolve({"left": str(2**62 + 1), "right": "1e3"}) == Example(left=2**62 + 1, right=1000)


def test_a_saved_architecture_is_fixed_and_other_changes_are_announced(caplog):
    with pytest.raises(UserError, match="--embedding-size is 4 here but 16 in the file"):
        resolve({"-esz": 4}, saved={"embedding_size": 16})
    assert resolve({"left": 2}, saved={"embedding_size": 16, "left": -1}) == Example(left=2, shape=Shape(width=16))
    assert "--left is 2 here; it was -1 in the file" in caplog.text


def test_dumped_options_read_back():
    options = Example(mode="beam", left=None, names=("a,b", "c"), shape=Shape(width=3))
    assert resolve(saved=dump(options)) == options
    assert dump(options, Scope.ARCHITECTURE) == {"embedding_size": 3}
