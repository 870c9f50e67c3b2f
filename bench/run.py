"""Run ptflow and its peers in turn on the same cores, and print medians, ratios and limits.

docs/benchmarks.md gives each part's method.
"""

import argparse
import importlib
import os
import signal
import sys
from pathlib import Path

from findings import Finding, table
from harness import describe_machine, make_parser, positive, prepare_process

# Each module's measure(options) gives its Findings. It is imported only when it is chosen.
PARTS: dict[str, str] = {
    "steps": "steps.part",
    "cold-start": "steps.cold_start",
    "stages": "runs.stages",
    "goodput": "runs.goodput",
    "scale": "runs.scale",
    "report": "runs.report",
    "tokenizers": "data.tokenizing",
    "samples": "data.samples",
    "pictures": "data.pictures",
    "waits": "waits",
}

# These take minutes each, and run only when they are named.
LONG_PARTS: dict[str, str] = {
    "day": "runs.day",
    "kills": "runs.kills",
    "millions": "runs.millions",
    "saves": "runs.saves",
    "frames": "data.frames",
    "collectives": "scaling.check",
}


def parse_options() -> argparse.Namespace:
    parser = make_parser(__doc__)
    names = [*PARTS, *LONG_PARTS]
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(names))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="for both sides")
    parser.add_argument("--rounds", type=positive, default=3, help="turns that each side takes")
    parser.add_argument("--quick", action="store_true", help="rehearse at tiny sizes")
    parser.add_argument("--cases", nargs="+", metavar="CASE", help="only these steps, such as xc")
    parser.add_argument("--search", action="store_true", help="find the peers' best settings anew")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ptflow-bench"
    parser.add_argument("--cache", type=Path, default=cache, help="for those, and compiled code")
    options = parser.parse_args()

    for part in options.parts:
        if part not in names:
            parser.error(f"there is no part '{part}'; choose from {', '.join(names)}")
    return options


def main() -> None:
    options = parse_options()
    findings: list[Finding] = []
    failed = []

    prepare_process(options.cores)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that paused programs are ended
    for part in options.parts:
        print(f"{part}:", file=sys.stderr)
        try:
            for each in importlib.import_module((PARTS | LONG_PARTS)[part]).measure(options):
                print(f"  {each.work}: {each.ours}, {each.theirs}. {each.detail}", file=sys.stderr)
                findings.append(each)
        except SystemExit as failure:  # which should not cost the other parts their rows
            print(failure, file=sys.stderr)
            failed.append(part)

    print(f"{describe_machine()}\n\n{table(findings)}")
    if options.quick:
        print("\nThis was a rehearsal at tiny sizes, whose figures mean nothing.")
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
