from pathlib import Path

from causerie.cli.help import flag_reference


def test_the_flag_reference_is_current():
    written = (Path(__file__).parents[2] / "docs" / "flags.md").read_text(encoding="utf-8")
    assert written == flag_reference(), "run make docs"
