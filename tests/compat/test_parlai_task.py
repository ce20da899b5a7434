import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

_SCRIPT = """
import json, sys
from causerie import EvalModel, UserError
results = []
for options in json.loads(sys.argv[1]):
    try:
        results.append(dict(EvalModel.main(model="repeat_label", **options)))
    except UserError as error:
        results.append(str(error))
print(json.dumps(results))
"""


@pytest.fixture
def evaluate_beside_parlai(tmp_path):
    python = os.environ.get("CAUSERIE_PARLAI_PYTHON")
    if not python:
        pytest.skip("no ParlAI; set CAUSERIE_PARLAI_PYTHON to a Python that has it and causerie's dependencies")

    def evaluate(*runs):
        environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2]), "PARLAI_DATAPATH": str(tmp_path)}
        command = [python, "-c", _SCRIPT, json.dumps(runs)]
        done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return evaluate


def test_the_tasks_of_an_installed_parlai_run(evaluate_beside_parlai, tmp_path):
    (tmp_path / "own.txt").write_text("text:a\tlabels:b\ntext:c\tlabels:d\tepisode_done:True\n")
    *reports, unknown, no_variant = evaluate_beside_parlai(
        {"task": "parlai:integration_tests"},
        {"task": "parlai:integration_tests:multiturn", "datatype": "train"},
        {"task": "parlai:fromfile:parlaiformat", "parlai_options": "fromfile_datapath=own.txt"},
        {"task": "parlai:no_such_task"},
        {"task": "parlai:integration_tests:no_such"},
    )
    assert [(report["exs"], report["accuracy"]) for report in reports] == [(100, 1), (2000, 1), (2, 1)]
    assert "ParlAI has no task 'no_such_task'" in unknown
    assert "NoSuchTeacher" in no_variant


def test_without_parlai_one_line_says_how_to_install_it(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "parlai", None)
    status, _, errors = run("display_data", "-t", "parlai:integration_tests")
    assert status == 2
    assert errors.count("\n") == 1
    assert "pip install --no-deps parlai==1.7.2" in errors
