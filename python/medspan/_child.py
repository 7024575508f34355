"""Runs the `medspan` command as a child, for work that takes over libtorch's allocator, threads and random state."""

import os
import subprocess
import sys

from ._error import Error

PREFIX = "error: "


def run_command(arguments: list[str]) -> None:
    """Passes the command's log on as it comes, and raises its error."""
    # The child finds medspan and torch where this process does.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    command = [sys.executable, "-m", "medspan", *arguments]
    line, error = "", ""
    with subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as child:
        assert child.stderr
        try:
            for line in child.stderr:
                if error or line.startswith(PREFIX):
                    error += line
                else:
                    print(line, end="", file=sys.stderr, flush=True)
        except BaseException:
            # This asks it to save and stop. A second Ctrl-C does not wait for that.
            child.terminate()
            try:
                print(child.stderr.read(), end="", file=sys.stderr)
                child.wait()
            finally:
                child.kill()
            raise
    if child.returncode != 0:
        raise Error(
            error.removeprefix(PREFIX).rstrip() or f"medspan ended with status {child.returncode}: {line.rstrip()}"
        )
