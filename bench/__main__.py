"""Times medspan beside its peers, and merges the rows into bench.md and bench.json."""

import argparse
import datetime
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from . import table
from .process import Failed
from .rows import ROWS
from .workbench import PACKED_FROM, ROOT, Workbench, commit


def arguments() -> argparse.Namespace:
    cli = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    cli.add_argument("rows", nargs="*", help=f"names, or their starts: {', '.join(row.name for row in ROWS)}")
    cli.add_argument("--data", type=Path, help="the open corpora; without them, the sample's posts are recombined")
    cli.add_argument("--keep", type=Path, metavar="DIR", help="keeps the taggers and converted models for next time")
    cli.add_argument("--out", type=Path, help="the table's folder (default: results, or a new one for --smoke)")
    cli.add_argument("--smoke", action="store_true", help="tiny sizes, which test the harness and measure nothing")
    cli.add_argument("--time-limit", type=float, metavar="SECONDS", help="stop then, and keep what was measured")
    args = cli.parse_args()
    for start in args.rows:
        if not any(row.name.startswith(start) for row in ROWS):
            cli.error(f"no row's name starts with {start}; --help lists them")
    if args.data and not args.data.is_dir():
        cli.error(f"{args.data} is not a folder; bench/README.md lists the corpora")
    if args.smoke and args.out and args.out.resolve() == ROOT / "results":
        cli.error("a smoke run does not write to results/")
    args.out = args.out or (Path(tempfile.mkdtemp(prefix="medspan-smoke-")) if args.smoke else ROOT / "results")
    return args


def describe(bench: Workbench, args: argparse.Namespace) -> dict[str, str]:
    options = [*(["DATA=DIR"] if args.data else []), *([f'ROWS="{" ".join(args.rows)}"'] if args.rows else [])]
    command = " ".join(["make bench", *options, *(["SMOKE=yes"] if args.smoke else [])])
    return {
        "hardware": bench.machine["hardware"],
        "software": bench.machine["software"],
        "commit": commit(),
        "data": "The open corpora" if args.data else "The sample project's posts, joined in pairs",
        "command": f"`{command}`" + (", as the bundle runs it" if PACKED_FROM.exists() else ""),
        "date": datetime.date.today().isoformat(),
    }


def main() -> int:
    args = arguments()
    # Leaving by an exception ends the command in hand and removes the scratch folder.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    starts = args.rows or [""]
    chosen = list({row.name: row for start in starts for row in ROWS if row.name.startswith(start)}.values())
    with tempfile.TemporaryDirectory(prefix="medspan-bench-") as scratch:
        bench = Workbench(
            binary=Path(os.environ.get("MEDSPAN", ROOT / "target/release/medspan")).absolute(),
            examples=Path(os.environ.get("MEDSPAN_EXAMPLES", ROOT / "target/release/examples")),
            scratch=Path(scratch),
            data=args.data,
            keep=args.keep and args.keep.absolute(),
            smoke=args.smoke,
            deadline=args.time_limit and time.monotonic() + args.time_limit,
        )
        bench.machine = bench.python("machine").printed()
        setup = describe(bench, args)
        for row in chosen:
            if row.for_gpu and not bench.machine["gpus"] and not (args.smoke and args.rows):
                print(f"{row.name}: {table.NOT_MEASURED}, for want of a GPU", file=sys.stderr)
                continue
            began = time.monotonic()
            try:
                table.record(args.out, ROWS, row, row.measure(bench), setup)
            except (Failed, FileNotFoundError) as failure:
                bench.failures.append(f"{row.name}: {failure}")
            print(f"{row.name}: {time.monotonic() - began:.0f} s", file=sys.stderr)
    page = args.out / "bench.md"
    if page.exists():
        print(page.read_text(encoding="utf-8"))
        print(f"the table is in {page}", file=sys.stderr)
    for problem in bench.failures:
        print(f"error: {problem}", file=sys.stderr)
    return 1 if bench.failures else 0


if __name__ == "__main__":
    sys.exit(main())
