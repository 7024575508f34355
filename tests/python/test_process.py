"""medspan as a guest in a process that also has PyTorch, Transformers, threads and signals."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from pathlib import Path

import medspan
import pytest
from conftest import output

USE_MEDSPAN = """
import medspan
model = medspan.load(sys.argv[1])
assert model.predict([TEXT])[0][0].text == "Tylenol"
"""
USE_TRANSFORMERS = """
import torch, transformers
theirs = transformers.AutoModelForTokenClassification.from_pretrained(sys.argv[1])
theirs(torch.tensor([[101, 2000, 102]])).logits.sum().backward()
"""


@pytest.mark.parametrize(
    "parts", [(USE_MEDSPAN, USE_TRANSFORMERS), (USE_TRANSFORMERS, USE_MEDSPAN)], ids=["us", "them"]
)
def test_either_may_come_first(sample: Path, parts: tuple[str, str]) -> None:
    # A process that started itself again would print this twice.
    start = "import sys\nTEXT = 'I took Tylenol for my back'\nprint('started', flush=True)\n"
    end = "print(len({line.split()[-1] for line in open('/proc/self/maps') if 'libgomp' in line}), 'OpenMP')"
    script = start + "".join(parts * 2) + end
    assert output(sys.executable, "-c", script, sample / "run") == "started\n1 OpenMP\n"


def test_pytorchs_state_is_left_alone(sample: Path, texts: list[str], tmp_path: Path) -> None:
    import torch

    def state() -> object:
        # Only libtorch's own allocator reports to the profiler.
        with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
            torch.empty(1000)
        allocated = max(event.cpu_memory_usage for event in profile.events())
        handlers = Path("/proc/self/status").read_text().split("SigCgt:")[1].split()[0]
        settings = torch.get_num_threads(), torch.is_grad_enabled(), torch.get_float32_matmul_precision()
        return allocated, handlers, settings, torch.get_rng_state().tolist(), dict(os.environ)

    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    before = state()
    medspan.load(sample / "ensemble").predict(texts)
    medspan.Experiment(sample / "experiment.toml", set={"epochs": 1}, store=tmp_path, results=tmp_path / "r").run()
    assert state() == before
    torch.set_num_threads(threads)


def test_pytorchs_modes_change_no_mention(sample: Path, model: medspan.Model, texts: list[str]) -> None:
    import torch

    expected = model.predict(texts)
    try:
        torch.set_default_dtype(torch.float64)
        with torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
            assert medspan.load(sample / "run").predict(texts) == expected
        torch.set_float32_matmul_precision("medium")
        with pytest.raises(medspan.Error, match="set_float32_matmul_precision"):
            medspan.load(sample / "run", device="cpu")
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_float32_matmul_precision("highest")


def test_other_threads_run_and_ctrl_c_stops_it(model: medspan.Model, texts: list[str]) -> None:
    expected, many, sent = model.predict(texts), texts * 10_000, []

    def interrupt() -> None:
        sent.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    # The timer needs the GIL, and the whole would take minutes.
    began = time.monotonic()
    threading.Timer(2, interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        model.predict(many)
    assert sent[0] - began < 4
    assert model.predict(texts) == expected
    assert time.monotonic() - sent[0] < 4


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_predicts(model: medspan.Model, texts: list[str]) -> None:
    expected = model.predict(texts)
    context = multiprocessing.get_context("fork")
    child = context.Process(target=lambda: os._exit(model.predict(texts) != expected), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
