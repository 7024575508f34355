"""The `medspan` command."""

import os
import signal
import sys

from ._libtorch import native


def main() -> None:
    # OpenMP reads this once, as it loads. src/torch/startup.rs says why a short spin is better.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    # Python's handler would only note a Ctrl-C, for an interpreter that never runs again.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        native.main(["medspan", *sys.argv[1:]])
    except ImportError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
