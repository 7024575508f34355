"""Running manifests and scoring from Python, and the manual's example in a Jupyter kernel."""

import json
import os
import re
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

import medspan
import nbclient
import nbformat
import pandas as pd
import pytest
from conftest import MEDSPAN, REPOSITORY, attempt, output


def test_scores_are_the_rows_of_results_csv(sample: Path) -> None:
    frame = pd.DataFrame(medspan.Experiment(sample / "experiment.toml").scores())
    written = pd.read_csv(sample / "results/sample/results.csv", dtype={"flag": str, "type": str}).fillna(
        {"flag": "", "type": ""}
    )
    pd.testing.assert_frame_equal(frame, written, check_dtype=False)


def test_every_way_of_scoring_agrees(sample: Path, texts: list[str], tmp_path: Path) -> None:
    gold, predicted = sample / "test.tsv", tmp_path / "found.jsonl"
    output(MEDSPAN, "predict", sample / "ensemble", gold, "-o", predicted)
    expected = json.loads(output(MEDSPAN, "score", gold, predicted, "--json"))["strict"]
    (record,) = medspan.score(gold, predicted)
    assert [record[f"strict_{key}"] for key in ["f1", "f1_low", "f1_high"]] == [
        expected["f1"],
        *expected["f1_interval"],
    ]

    found = medspan.Experiment(sample / "experiment.toml").load("out-of-fold").predict(texts)
    in_memory = [post["mentions"] for post in medspan.read(gold)]
    assert medspan.score(gold, found) == medspan.score(in_memory, json.loads(json.dumps(found))) == [record]
    assert medspan.score(gold, found, labels={"DRUG": "Medication"}, keep_labels=["Medication"]) == [record]


def test_what_cannot_be_scored_is_refused(sample: Path, model: medspan.Model, texts: list[str]) -> None:
    outside = [[{"start": 0, "end": 999, "label": "DRUG"}]] * len(texts)
    cases: list[tuple[Any, dict[str, str], str]] = [
        (model.predict(texts[1:]), {}, f"{len(texts)} gold texts, but predictions for {len(texts) - 1}"),
        (model.predict(reversed(texts)), {}, "position 0 is of another text"),
        (outside, {}, "position 0, the mention from 0 to 999"),
        (outside, {"text_colum": "text"}, "--text-column"),
    ]
    for predicted, options, message in cases:
        with pytest.raises(medspan.Error, match=message):
            medspan.score(sample / "test.tsv", predicted, **options)
    with pytest.raises(TypeError, match="for each text a list"):
        medspan.score(sample / "test.tsv", model.predict(texts).records())  # type: ignore[arg-type]


def test_warnings_are_logged(sample: Path, texts: list[str], caplog: pytest.LogCaptureFixture) -> None:
    assert medspan.score(sample / "test.tsv", [[] for _ in texts])[0]["strict_f1"] == 0
    assert caplog.messages == ["the list of predictions has no mentions"]


def test_a_bad_manifest_raises_the_commands_message(sample: Path) -> None:
    with pytest.raises(medspan.Error, match="did you mean `epochs`") as raised:
        medspan.Experiment(sample / "experiment.toml", set={"epoch": 2}).run()
    assert attempt(MEDSPAN, "run", sample / "experiment.toml", "--set=epoch=2").stderr == f"error: {raised.value}\n"


def test_a_stopped_run_saves_its_work(sample: Path, tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    experiment = medspan.Experiment(sample / "experiment.toml", set={"epochs": 999}, store=tmp_path / "store")

    def interrupt_once_training() -> None:
        while "training on" not in capsys.readouterr().err:
            time.sleep(0.1)
        time.sleep(1)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt_once_training, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        experiment.run()
    with pytest.raises(medspan.Error, match="stopped with all work saved"):
        experiment.run(time_limit=5)
    assert "resumed from step" in capsys.readouterr().err


def test_the_manuals_example_runs_in_jupyter(tmp_path: Path) -> None:
    cells = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/python.md").read_text(), re.DOTALL)
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    output(MEDSPAN, "init", tmp_path / "demo")
    nbclient.execute(notebook, cwd=tmp_path, kernel_name="python3", timeout=600)
    shown = [shown for cell in notebook.cells for shown in cell.outputs]
    pages = "".join(of.get("data", {}).get("text/html", "") for of in shown)
    assert re.search("<mark[^>]*>Tylenol<", pages)
    assert all(f"<th>{column}</th>" in pages for column in ["scored_on", "strict_f1", "confidence"])
    assert any("kept epoch" in of.get("text", "") for of in shown)


def test_the_stubs_describe_the_extension(tmp_path: Path) -> None:
    script = "import medspan, sys, mypy.stubtest; medspan.Experiment('any'); sys.exit(mypy.stubtest.main())"
    done = attempt(sys.executable, "-c", script, "medspan._native", MYPY_CACHE_DIR=str(tmp_path))
    assert done.returncode == 0, done.stdout + done.stderr
