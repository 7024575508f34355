"""Tests of an installed wheel. tests/install/wheel.sh runs them in a new environment."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import medspan
import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
FIXTURES = REPOSITORY / "tests/fixtures"
MEDSPAN = Path(sys.executable).with_name("medspan")
TWO_RANKS = [os.environ.get("MPIRUN", "mpirun"), "-np", "2", "--bind-to", "none"]


def attempt(*command: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600, check=False)


def output(*command: str | Path, **variables: str) -> str:
    done = attempt(*command, **variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def sample(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The sample project, trained on two ranks, with its table in `table`, and a run and an ensemble exported."""
    folder = tmp_path_factory.mktemp("sample")
    output(MEDSPAN, "init", folder)
    (folder / "table").write_text(output(*TWO_RANKS, MEDSPAN, "run", folder / "experiment.toml"))
    experiment = medspan.Experiment(folder / "experiment.toml")
    experiment.export("single-lr1e-3", folder / "run")
    experiment.export("out-of-fold", folder / "ensemble")
    return folder


@pytest.fixture(scope="session")
def model(sample: Path) -> medspan.Model:
    return medspan.load(sample / "run")


@pytest.fixture(scope="session")
def texts(sample: Path) -> list[str]:
    return [post["text"] for post in medspan.read(sample / "test.tsv")]


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_works() -> None:
    """A shell's background job ignores SIGINT, and so would the commands that these tests start."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
