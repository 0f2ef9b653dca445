"""Writes models without timing them: python -m bench.workloads FOLDER [NAME...]."""

import argparse
import sys
import traceback
from pathlib import Path

from bench.workloads.catalog import WORKLOADS, ZOO
from bench.workloads.store import Store


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.workloads", description="Writes models.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(ZOO), help="default: the CPU's zoo")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(WORKLOADS):
        parser.error(f"there is no workload '{min(unknown)}'; choose from {', '.join(WORKLOADS)}")
    failed = []
    for workload in map(WORKLOADS.__getitem__, arguments.names):
        try:
            print(Store(arguments.folder).model(workload, list(workload.targets)).path, flush=True)
        except Exception:  # Each library has errors of its own.
            traceback.print_exc(limit=-3, chain=False)
            failed.append(workload.name)
    if failed:
        print(f"Could not make {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
