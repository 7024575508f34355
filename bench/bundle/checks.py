"""Each check runs medspan and gives its finding in a line, or raises `Failed`."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from ..process import Failed, measure
from ..workbench import ROOT

# On a CPU this run scores about 0.7, and other dropout masks move so small a dev set by several points.
GOOD_F1 = 0.6
# Some GPU kernels add in no fixed order, so two runs of the same steps drift apart.
LOSS_TOLERANCE = 0.01
INTERRUPTED = 75
RESUME_STATE = "store/work/*/resume.bin"
# In this order, what may run out of time is the last peer: torch.compile on 24 layers.
GPU_ROWS = ["gpu-predict", "gpu-train-distilbert", "gpu-train-345m"]


def good_f1(run: dict[str, Any]) -> str:
    f1 = run["dev"]["strict"]["f1"]
    if f1 < GOOD_F1:
        raise Failed(f"strict F1 on dev is {f1:.3f}, under {GOOD_F1}")
    return f"strict F1 {f1:.3f} on dev"


@dataclass
class Checks:
    device: str
    scratch: Path
    out: Path
    log: TextIO
    # Of the check in hand, as `time.monotonic()` counts.
    deadline: float = 0
    gpus: int = 0
    # Each finished training's losses, by its folder's name.
    losses: dict[str, list[float]] = field(default_factory=dict)

    def run(self, *command: object) -> str:
        usage = measure(command, {}, None, self.deadline)
        self.log.write(usage.output + usage.log)
        return usage.output

    def seconds_left(self) -> int:
        """Less a margin in which a program can end its own children."""
        return max(1, int(self.deadline - time.monotonic()) - 3)

    def medspan(self, ranks: int, *arguments: object) -> list[str]:
        command = ["medspan", *map(str, arguments), "--device", self.device]
        if ranks == 1:
            return command
        launch = ["mpirun", "--bind-to", "none", "--timeout", str(self.seconds_left())]
        for rank in range(ranks):
            # NCCL refuses two ranks on one GPU unless it takes them for two hosts, which it then joins by sockets.
            apart = [f"NCCL_HOSTID=rank{rank}", "NCCL_NET=Socket"] if self.gpus < ranks else []
            launch += ["-np", "1", "env", "NCCL_DEBUG=WARN", "NCCL_SOCKET_IFNAME=lo", *apart, *command, ":"]
        return launch[:-1]

    def machine(self) -> str:
        found = json.loads(self.run(sys.executable, "-m", "bench.peers.machine").splitlines()[-1])
        self.gpus = found["gpus"]
        if self.device == "cuda" and not self.gpus:
            raise Failed("PyTorch finds no GPU; --device cpu rehearses without one")
        return f"{found['hardware']}; {found['software']}"

    def doctor(self, ranks: int) -> str:
        # Some containers set this. If medspan let it turn TF32 on, fp32 would not equal the CPU's.
        lines = self.run("env", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE=1", *self.medspan(ranks, "doctor")).splitlines()
        return f"{sum(line.split()[:1] == ['ok'] for line in lines)} checks passed"

    def training(self, name: str, ranks: int, precision: str, *options: str) -> list[str]:
        """One run of the sample project, by all the ranks together."""
        folders = ["--store", self.scratch / name / "store", "--results", self.scratch / name]
        one_run = ["--only", "single", "--set", "learning_rate=1e-3", "--set", f"precision={precision}"]
        manifest = ROOT / "sample/experiment.toml"
        return self.medspan(ranks, "run", manifest, *folders, *one_run, "--ranks-per-run", ranks, *options)

    def result(self, name: str) -> dict[str, Any]:
        run = json.loads((self.scratch / name / "results.json").read_text())["runs"][0]
        self.losses[name] = run["train_loss"]
        return run

    def learns(self, ranks: int, precision: str, *options: str) -> str:
        name = "-".join([precision, str(ranks), *options])
        self.run(*self.training(name, ranks, precision, *options))
        run = self.result(name)
        where = [(stint["device"], len(stint["ranks"])) for stint in run["stints"]]
        if where != [(self.device, ranks)]:
            raise Failed(f"it trained on these devices and ranks: {where}")
        return good_f1(run)

    def stop_once_saved(self, name: str, ranks: int, precision: str) -> None:
        command = self.training(name, ranks, precision, "--set", "save_every_seconds=0.01")
        self.log.flush()
        with subprocess.Popen(command, stdout=self.log, stderr=self.log) as first:
            signalled = False
            while first.poll() is None:
                if time.monotonic() > self.deadline:
                    first.kill()
                elif not signalled and any((self.scratch / name).glob(RESUME_STATE)):
                    first.send_signal(signal.SIGUSR1)
                    signalled = True
                time.sleep(0.005)
        if first.returncode != INTERRUPTED:
            raise Failed(f"the stopped run ended with status {first.returncode}, not {INTERRUPTED}")

    def resume(self, name: str, precision: str, widths: list[int]) -> dict[str, Any]:
        """Finishes a stopped run on one rank. Its stints must have had `widths`."""
        self.run(*self.training(name, 1, precision))
        run = self.result(name)
        if [len(stint["ranks"]) for stint in run["stints"]] != widths:
            raise Failed("it started again from the beginning")
        return run

    def resumes_narrower(self) -> str:
        """The saved state must hold both ranks' shards, and the loss scale."""
        self.stop_once_saved("narrowed", 2, "fp16")
        return good_f1(self.resume("narrowed", "fp16", [2, 1]))

    def resumes(self) -> str:
        """Stops a run once it has saved, and compares its continuation with the unbroken one of `learns`."""
        if "fp32-1" not in self.losses:
            raise Failed("there is no unbroken run to compare with")
        self.stop_once_saved("resumed", 1, "fp32")
        self.resume("resumed", "fp32", [1, 1])
        gap = max(abs(a - b) for a, b in zip(self.losses["resumed"], self.losses["fp32-1"], strict=True))
        if gap > LOSS_TOLERANCE:
            raise Failed(f"an epoch's loss is {gap:.1e} from the unbroken run's")
        return f"losses within {gap:.1e} of the unbroken run's"

    def scheduled(self, name: str, launch: list[str], *options: str) -> tuple[list[dict[str, Any]], str]:
        """The sample's single runs at the widths that medspan chooses, and the log."""
        folders = ["--store", self.scratch / name / "store", "--results", self.scratch / name]
        arguments = ["run", ROOT / "sample/experiment.toml", *folders, "--only", "single", *options]
        command = [*launch, *self.medspan(1, *arguments)] if launch else self.medspan(2, *arguments)
        usage = measure(command, {}, None, self.deadline)
        self.log.write(usage.output + usage.log)
        runs = json.loads((self.scratch / name / "results.json").read_text())["runs"]
        return [run for run in runs if run["dev"]], usage.log

    def shares(self) -> str:
        gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        launch = ["mpirun", "--bind-to", "none", "--timeout", str(self.seconds_left()), "-np", "2"]
        runs, log = self.scheduled("shared", [*launch, "env", f"CUDA_VISIBLE_DEVICES={gpu}"], "--set", "epochs=2")
        groups = [stint["ranks"] for run in runs for stint in run["stints"]]
        if self.device == "cuda" and ("share their GPUs" not in log or {*map(tuple, groups)} != {(0,), (1,)}):
            raise Failed(f"the ranks did not each work alone on one GPU: {groups}")
        return f"{len(runs)} runs, on ranks {groups}"

    def measures_rates(self) -> str:
        runs, log = self.scheduled("measured", [], "--set", "learning_rate=1e-3")
        rates = re.search(r"measured \d.*GB/s.*", log)
        if not rates:
            raise Failed("the log has no rates")
        return f"{rates[0]}; width {len(runs[0]['stints'][0]['ranks'])}; {good_f1(runs[0])}"

    def benchmark(self) -> str:
        options: list[object] = ["--out", self.out, "--time-limit", self.seconds_left()]
        if (ROOT / "data").exists():
            options += ["--data", ROOT / "data"]
        if self.device == "cpu":
            options.append("--smoke")
        elif (ROOT / "results/bench.json").exists():
            # The table then has the CPU rows too, and can replace the repository's.
            shutil.copy(ROOT / "results/bench.json", self.out)
        self.run(sys.executable, "-m", "bench", *GPU_ROWS, *options)
        rows = json.loads((self.out / "bench.json").read_text())
        count = [rows[name]["met"] for name in GPU_ROWS].count
        return f"targets: {count(True)} met, {count(False)} missed, {count(None)} not measured; see bench.md"
