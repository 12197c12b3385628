"""Times defectbench beside plain uses of the public libraries, which must give the same result; then whole commands."""

import argparse
import os
import platform
import sys
import warnings
from pathlib import Path

import torch

from defectbench.runtime.cores import worker_environment
from perf.commands import CASES, time_commands
from perf.magic_work import magic_races
from perf.metric_work import fid_races, lpips_races, pixel_races
from perf.race import Race, run_race

GROUPS = {"pixels": pixel_races, "fid": fid_races, "lpips": lpips_races, "magic": magic_races}


def run(race: Race) -> bool:
    result = run_race(race)
    ours, peer, error, met = result.our_seconds, result.peer_seconds, result.difference, result.met
    cells = (
        race.work,
        race.peer_name,
        f"{ours:.3g} s",
        f"{peer:.3g} s",
        f"{peer / ours:.{2 if peer < 10 * ours else 0}f}×",
        f"{race.target}×" if race.target else "none",
        f"{error:.0e}",
    )
    print("| " + " | ".join(cells) + (" |" if met else " | MISSED"), flush=True)
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join([*GROUPS, *CASES])}; all by default")
    parser.add_argument("--beside", type=Path, help="another checkout, to run each command with its code too")
    options = parser.parse_args()
    names = options.names or [*GROUPS, *CASES]
    environment = worker_environment(threads=1)
    if environment.items() - os.environ.items():  # both sides run as a worker does, which only a new process can
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | environment)
    groups, commands = [name for name in names if name in GROUPS], [name for name in names if name not in GROUPS]
    met = run_groups(groups) if groups else True
    if commands:
        time_commands(commands, options.beside)
    sys.exit(not met)


def run_groups(groups: list[str]) -> bool:
    warnings.simplefilter("ignore")
    cuda = torch.cuda.is_available()
    print(f"{torch.cuda.get_device_name() if cuda else platform.machine()}, {torch.get_num_threads()} threads\n")
    print("| work | peer | ours | peer's | ratio | target | relative difference |\n" + "| --- " * 7 + "|")
    results = [run(race) for group in groups for race in GROUPS[group]()]
    if cuda:
        print(f"\nPeak GPU memory: {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")
    return all(results)


if __name__ == "__main__":
    main()
