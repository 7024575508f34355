"""The wheel's `medspan` command: its ranks, and the libraries that it finds."""

import importlib.util
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

from conftest import FIXTURES, MEDSPAN, TWO_RANKS, attempt, output

TINY = FIXTURES / "format-2/exports/a"
TORCH = Path(str(importlib.util.find_spec("torch").origin)).parent  # type: ignore[union-attr]


def test_the_sample_trains_on_two_ranks(sample: Path) -> None:
    assert re.search(r"^searched +dev +0\.[5-9]", (sample / "table").read_text(), re.MULTILINE)


def test_two_ranks_train_one_run_as_one_rank_does(sample: Path, tmp_path: Path) -> None:
    def losses(ranks: int) -> list[float]:
        folder = tmp_path / str(ranks)
        settings = ["--set=epochs=2", "--set=dropout=0", "--set=learning_rate=1e-3", "--set=precision=fp32"]
        options = ["--only=single", f"--ranks-per-run={ranks}", f"--store={folder}/store", f"--results={folder}/r"]
        output(*(TWO_RANKS if ranks > 1 else []), MEDSPAN, "run", sample / "experiment.toml", *settings, *options)
        return json.loads((folder / "r/results.json").read_text())["runs"][0]["train_loss"]

    assert max(abs(one - two) for one, two in zip(losses(1), losses(2), strict=True)) < 1e-4


def test_two_ranks_predict_as_one_does(tmp_path: Path) -> None:
    (tmp_path / "posts.txt").write_text("".join(f"i had advil {number}\n" for number in range(3000)))
    command: list[str | Path] = [MEDSPAN, "predict", TINY, tmp_path / "posts.txt"]
    alone = output(*command, OMP_NUM_THREADS="1")
    assert alone.count('"DRUG"') >= 3000
    assert output(*TWO_RANKS, *command, OMP_NUM_THREADS="1") == alone


def test_one_process_loads_no_mpi() -> None:
    done = attempt(MEDSPAN, "predict", TINY, "--text", "i had advil", LD_DEBUG="files")
    assert "i had [advil]" in done.stdout
    assert "libtorch_cpu.so" in done.stderr and "libmpi" not in done.stderr


def test_another_mpi_is_told_how_to_build() -> None:
    done = attempt(MEDSPAN, "doctor", PMI_SIZE="2", PMI_RANK="0", MPI_LOCALNRANKS="2")
    assert done.returncode == 1
    assert "another MPI launched it" in done.stderr and "--features=mpi" in done.stderr


def test_cuda_and_nccl_are_found_through_torch() -> None:
    report = output(MEDSPAN, "doctor", "--device=cpu")
    assert re.search(r"CUDA +linked.*\nNCCL +2\.", report), report


def test_a_torch_without_cuda_elsewhere_on_the_path(tmp_path: Path) -> None:
    """This has the libraries of PyTorch's CPU-only package, whose `libtorch.so` leads only to the CPU half."""
    lib = tmp_path / "torch/lib"
    lib.mkdir(parents=True)
    (tmp_path / "torch/__init__.py").touch()
    (tmp_path / "torch/version.py").write_text("__version__ = '2.11.0+cpu'\n")
    (tmp_path / "nvidia").symlink_to(TORCH.with_name("nvidia"))
    for name in ["libc10.so", "libgomp.so.1", "libtorch_cpu.so", "libtorch_global_deps.so"]:
        (lib / name).symlink_to(TORCH / "lib" / name)
    link = ["-Wl,-soname,libtorch.so,-rpath,$ORIGIN,--no-as-needed", f"-L{lib}", "-ltorch_cpu"]
    output("cc", "-shared", "-xc", "/dev/null", "-o", lib / "libtorch.so", *link)

    done = attempt(MEDSPAN, "doctor", PYTHONPATH=str(tmp_path), LD_DEBUG="files")
    assert done.returncode == 0 and "CUDA     not in this libtorch" in done.stdout
    assert "libtorch_cuda" not in done.stderr and "libc10_cuda" not in done.stderr
    assert "[advil]" in output(MEDSPAN, "predict", TINY, "--text", "i had advil", PYTHONPATH=str(tmp_path))

    (tmp_path / "torch/version.py").write_text("__version__ = '2.12.0+cpu'\n")
    done = attempt(MEDSPAN, "doctor", PYTHONPATH=str(tmp_path))
    assert done.returncode == 1 and done.stderr.startswith("error: medspan needs PyTorch 2.11.0")


def test_exit_statuses_and_ctrl_c() -> None:
    assert attempt(sys.executable, "-m", "medspan", "plan", "missing.toml").returncode == 1
    assert attempt(MEDSPAN, "plan").returncode == 2
    with subprocess.Popen([MEDSPAN, "predict", TINY, "-", "--format=text"], stdin=subprocess.PIPE) as waiting:
        assert waiting.stdin
        # This is more than a pipe holds, so it returns only once medspan is reading.
        waiting.stdin.write(b"i had advil " * 10_000)
        waiting.stdin.flush()
        waiting.send_signal(signal.SIGINT)
        assert waiting.wait(30) == -signal.SIGINT
