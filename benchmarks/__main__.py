"""Time cknn beside its peers, check its answers, and print each ratio beside its target."""

from __future__ import annotations

import argparse
import dataclasses
import importlib.metadata
import inspect
import json
import platform
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cknn
from benchmarks import data, features, workloads
from benchmarks.peers import PEERS, contestants, is_installed
from benchmarks.race import race
from benchmarks.results import Result, print_results, print_summary
from benchmarks.settings import compare_settings
from benchmarks.workloads import Workload

SUITES = {
    "main": "fit plus query on five typical shapes, against the fastest peer (the default)",
    "real": "the data sets of --data and Fashion-MNIST, as arrays and frames, warm and after a pause",
    "wide": "many kinds of data, sizes, widths, k, batches, dtypes and p, against the fastest peer",
    "random": "workloads whose every setting is drawn from --seed, so that nothing can be tuned to them",
    "auto": 'the wide and real workloads with "auto" against each algorithm, and two threads against one',
    "features": "select_k, radius, vote options, distances, import, one row, partial_fit and Dask",
    "scores": "cknn.metrics; --only also takes a group of benchmarks/scores.py, such as areas or small",
}
PACKAGES = ["numpy", "scikit-learn", "scikit-learn-intelex", "scipy", "pykdtree", "napf", "faiss-cpu"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="suites:\n" + "\n".join(f"  {name:10}{summary}" for name, summary in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", default=["main"], metavar="suite")
    parser.add_argument("--quick", action="store_true", help="run a subset, with fewer repeats")
    parser.add_argument(
        "--data",
        type=Path,
        action="append",
        default=[],
        metavar="FOLDER",
        help="its .npz files of X and y, for real, auto and features; may be repeated",
    )
    parser.add_argument(
        "--only", action="append", metavar="SUBSTRING", help="run only names that hold this; may be repeated"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="the seed of all generated data")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results to this file")
    parser.add_argument(
        "--peers-from",
        type=Path,
        metavar="FILE",
        help="while tuning, take the peers' times from an earlier --json",
    )
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"unknown suite {unknown.pop()!r}: choose from {', '.join(SUITES)}")
    for folder in options.data:
        if not any(folder.glob("*.npz")):
            parser.error(f"there are no .npz files in {folder}")
    return options


def describe_machine() -> dict[str, Any]:
    installed = {
        package.name.replace("_", "-"): package.version for package in importlib.metadata.distributions()
    }
    return {
        "platform": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "cknn": cknn.__version__,
        **{key: cknn.build_info()[key] for key in ("simd", "threads")},
        **{package: installed.get(package, "absent") for package in PACKAGES},
        "absent peers": [peer.name for peer in PEERS if not is_installed(peer.module)],
    }


def is_chosen(name: str, is_quick: bool, options: argparse.Namespace) -> bool:
    return (is_quick or not options.quick) and any(part in name for part in options.only or [""])


def chosen_workloads(suite: str, options: argparse.Namespace) -> Iterator[Workload]:
    if suite == "main":
        listed = workloads.MAIN
    elif suite == "random":
        listed = workloads.random_workloads(options.seed)
    elif suite == "wide":
        listed = workloads.WIDE
    else:
        listed = workloads.real_workloads(options.data)
        if suite == "auto":
            listed = workloads.WIDE + [real for real in listed if real.holder == "array" and not real.cold]
    for workload in listed:
        if not is_chosen(workload.name, workload.quick, options):
            continue
        if workload.source == data.FASHION_MNIST and not data.FASHION_MNIST_FOLDER.exists():
            print(f"Skipped {workload.name}: install Debian's dataset-fashion-mnist.")
        elif workload.holder != "array" and not is_installed(workload.holder):
            print(f"Skipped {workload.name}: it needs {workload.holder}.")
        else:
            yield workload


def run_races(suite: str, options: argparse.Namespace) -> Iterator[Result]:
    budget = {"main": 1.5, "real": 0.15}.get(suite, 0.4) / (2 if options.quick else 1)
    earlier = (
        json.loads(options.peers_from.read_text())["suites"].get(suite, []) if options.peers_from else []
    )
    peer_seconds = {result["name"]: result["details"] for result in earlier}
    for workload in chosen_workloads(suite, options):
        if contestants(workload):
            yield race(workload, options.seed, budget, peer_seconds.get(workload.name))
        else:
            print(f"Skipped {workload.name}: no installed peer runs it.")


def run_suite(suite: str, options: argparse.Namespace) -> Iterator[Result]:
    if suite == "auto":
        for workload in chosen_workloads(suite, options):
            yield from compare_settings(workload, options.seed, 0.15 if options.quick else 0.3)
    elif suite == "features":
        for case, modules, is_quick in features.CASES:
            if not is_chosen(case.__name__, is_quick, options):
                continue
            if absent := [module for module in modules if not is_installed(module)]:
                print(f"Skipped {case.__name__}: it needs {', '.join(absent)}.")
            elif "folders" in inspect.signature(case).parameters:
                yield from case(options.seed, options.data)
            else:
                yield from case(options.seed)
    elif suite == "scores":
        yield from importlib.import_module("benchmarks.scores").run(options.only or [], options.quick)
    else:
        yield from run_races(suite, options)


def main() -> None:
    options = parse_options()
    machine = describe_machine()
    print(", ".join(f"{key} {value or 'none'}" for key, value in machine.items()))
    if options.peers_from:
        print(f"The peers' times come from {options.peers_from}, not from this run.")
    record = {
        "machine": machine,
        "seed": options.seed,
        "peers_reused": bool(options.peers_from),
        "suites": {},
    }
    for suite in options.suites:
        print(f"\n## {suite}\n", flush=True)
        results = []
        for result in run_suite(suite, options):
            print(" | ".join(result.cells()), file=sys.stderr)
            results.append(result)
            record["suites"][suite] = [dataclasses.asdict(result) for result in results]
            if options.json:
                options.json.write_text(json.dumps(record, indent=1))
        if results:
            print_results(results)
        if results and suite in ("main", "real", "wide", "random"):
            print_summary(results, workloads.GEOMETRIC_MEAN_TARGET if suite in ("real", "wide") else None)


if __name__ == "__main__":
    main()
