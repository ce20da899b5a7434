import os
from functools import cache
from pathlib import Path

import pytest

# Tests run side by side, and tiny models gain nothing from more threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")

from hypothesis import settings

from tests.support.pretrained import write_pretrained
from tests.support.tiny import write_tiny_task

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAUSERIE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("CAUSERIE_DATAPATH", str(tmp_path_factory.mktemp("datapath")))
        yield


@pytest.fixture(scope="session", autouse=True)
def no_downloads():
    """Set in the environment, so that it holds for subprocesses. A test may name its own server as the mirror."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAUSERIE_OFFLINE", "1")
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.delenv("CAUSERIE_MIRROR", raising=False)
        yield


@pytest.fixture(scope="session")
def reference_material():
    """The folder with `data/` and `parlai-reference/`, which are not ours to publish."""
    folder = Path(os.environ.get("CAUSERIE_REFERENCE") or Path(__file__).parents[2] / "shared")
    if not (folder / "parlai-reference").is_dir():
        pytest.skip("no reference material; set CAUSERIE_REFERENCE to its folder")
    return folder


@pytest.fixture(scope="session")
def parlai_reference(reference_material):
    return reference_material / "parlai-reference"


@pytest.fixture(scope="session")
def tiny_task(tmp_path_factory):
    """Options for a small, learnable task with train, valid and test files."""
    return write_tiny_task(tmp_path_factory.mktemp("tiny") / "tiny")


@pytest.fixture(scope="session")
def pretrained(tmp_path_factory):
    """From a kind of model, such as "gpt2" or "bert", to the folder of a tiny one."""
    return cache(lambda kind: write_pretrained(tmp_path_factory.mktemp(kind), kind))


@pytest.fixture
def run(capsys):
    """Run the command line in this process. Gives the exit status, standard output and standard error."""
    from causerie.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on the names of tests, and bytes may hold the time at which they were made, as gzip's do."""
    return argname if isinstance(val, bytes) else None


def pytest_runtest_setup(item):
    if mark := item.get_closest_marker("gpu"):
        import torch

        if torch.cuda.device_count() < (needed := mark.args[0] if mark.args else 1):
            pytest.skip(f"needs {needed} CUDA device(s)")
