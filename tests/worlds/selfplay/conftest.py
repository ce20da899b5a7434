import pytest

from causerie import TrainModel
from tests.support.runs import quick_options


@pytest.fixture(scope="session")
def transmitter(tiny_task, tmp_path_factory):
    """Trained only so far that its replies still vary."""
    path = tmp_path_factory.mktemp("transmitter") / "model"
    options = quick_options(tiny_task, "transformer/decoder", batchsize=16, lr=0.01, tstep=15, vstep=-1, dropout=0.1)
    TrainModel.main(**options, warmup_updates=2, label_truncate=12, next_utterance_weight=0.4, model_file=path)
    return path


@pytest.fixture
def selfplay(tiny_task, transmitter):
    brief = {"validation_chats": 4, "vme": 4, "short_final_eval": True, "skip_generation": True}
    return {**tiny_task, "world": "selfplay", "init_model": transmitter, **brief}
