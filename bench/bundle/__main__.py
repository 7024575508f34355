"""Checks and times medspan on this machine's GPU. Each step has a time limit, and one that fails stops no other."""

import argparse
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..process import Failed
from .checks import Checks

# The limits are for a GPU.
REHEARSAL_SLACK = 3


def steps(checks: Checks) -> list[tuple[str, float, Callable[[], str]]]:
    """Each step's name, its most seconds and its check. The first two load the libraries from a cold disk."""
    return [
        ("machine", 90, checks.machine),
        ("doctor", 90, partial(checks.doctor, 1)),
        ("train, fp32", 40, partial(checks.learns, 1, "fp32")),
        ("train, bf16", 40, partial(checks.learns, 1, "bf16")),
        ("train, fp16", 40, partial(checks.learns, 1, "fp16")),
        ("train, bf16, CUDA graphs", 40, partial(checks.learns, 1, "bf16", "--cuda-graphs")),
        ("stop and resume", 40, checks.resumes),
        ("doctor, 2 ranks", 60, partial(checks.doctor, 2)),
        ("train, fp32, 2 ranks", 40, partial(checks.learns, 2, "fp32")),
        ("train, bf16, 2 ranks", 40, partial(checks.learns, 2, "bf16")),
        ("train, fp16, 2 ranks", 40, partial(checks.learns, 2, "fp16")),
        ("train, bf16, CUDA graphs, 2 ranks", 40, partial(checks.learns, 2, "bf16", "--cuda-graphs")),
        ("stop on 2 ranks, resume on 1", 40, checks.resumes_narrower),
        ("share a GPU", 40, checks.shares),
        ("measure rates", 40, checks.measures_rates),
        ("benchmark", float("inf"), checks.benchmark),
    ]


def main() -> int:
    cli = argparse.ArgumentParser(prog="run.sh", description=__doc__)
    cli.add_argument("steps", nargs="*", help="only the steps whose names start so, such as doctor or benchmark")
    cli.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses, with small shapes")
    cli.add_argument("--out", type=Path, default=os.environ.get("OUT") or "gpu-check-results", help="default: $OUT")
    cli.add_argument("--time-limit", type=float, default=470, metavar="SECONDS", help="for all steps (default: 470)")
    args = cli.parse_args()
    end = time.monotonic() + args.time_limit
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if args.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    args.out.mkdir(parents=True, exist_ok=True)
    failed = False
    with (
        tempfile.TemporaryDirectory(prefix="medspan-check-") as scratch,
        open(args.out / "log.txt", "w", buffering=1, encoding="utf-8") as log,
        open(args.out / "summary.txt", "w", buffering=1, encoding="utf-8") as summary,
    ):

        def say(line: str) -> None:
            for file in (sys.stdout, summary):
                print(line, file=file, flush=True)

        checks = Checks(args.device, Path(scratch), args.out, log)
        for start in args.steps:
            if not any(name.startswith(start) for name, _, _ in steps(checks)):
                cli.error(f"no step's name starts with {start}")
        if args.device == "cpu":
            say("A rehearsal on the CPU: it shows nothing about a GPU.")
        for name, seconds, check in steps(checks):
            if args.steps and not name.startswith(("machine", *args.steps)):
                continue
            began = time.monotonic()
            checks.deadline = min(began + seconds * (REHEARSAL_SLACK if args.device == "cpu" else 1), end)
            log.write(f"\n== {name}\n")
            try:
                status, finding = "ok", check()
            except (Failed, OSError, KeyError, TypeError, ValueError) as failure:
                log.write(f"{failure}\n")
                status, finding, failed = "FAILED", str(failure).splitlines()[0][:100], True
            say(f"{status:6}  {name:33}  {time.monotonic() - began:3.0f} s  {finding}")
            if failed and name == "machine":
                break
        say(f"{'Some steps failed' if failed else 'All steps passed'}. Their output is in {log.name}.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
