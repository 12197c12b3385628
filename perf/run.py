"""Times defectbench beside plain uses of the public libraries, and checks that both give the same result."""

import argparse
import platform
import sys
import time
import warnings
from collections.abc import Callable

import numpy as np
import torch
from magic_work import magic_races
from metric_work import Race, fid_races, lpips_races, pixel_races

GROUPS = {"pixels": pixel_races, "fid": fid_races, "lpips": lpips_races, "magic": magic_races}
SECONDS_OF_REPEATS = 3


def timed(work: Callable[[], object]) -> tuple[float, object]:
    """The median of as many calls as fit in a few seconds, after a first that is dropped if there are others."""
    times = []
    while sum(times) < SECONDS_OF_REPEATS:
        start = time.perf_counter()
        result = work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            first = result
    return float(np.median(times[1:] or times)), first


def run(race: Race, cache: dict) -> bool:
    ours, our_result = cache.get(race.ours) or cache.setdefault(race.ours, timed(race.ours))
    peer, peer_result = timed(race.peer)
    error = float(np.max(np.abs(np.subtract(our_result, peer_result))) / np.max(np.abs(peer_result)))
    met = peer / ours >= race.target and error <= race.tolerance
    cells = (
        race.work,
        race.peer_name,
        f"{ours:.3g} s",
        f"{peer:.3g} s",
        f"{peer / ours:.1f}×",
        f"{race.target}×",
        f"{error:.0e}",
    )
    print("| " + " | ".join(cells) + (" |" if met else " | MISSED"), flush=True)
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; all by default")
    groups = parser.parse_args().groups or list(GROUPS)
    warnings.simplefilter("ignore")
    cuda = torch.cuda.is_available()
    print(f"{torch.cuda.get_device_name() if cuda else platform.machine()}, {torch.get_num_threads()} threads\n")
    print("| work | peer | ours | peer's | ratio | target | relative difference |\n" + "| --- " * 7 + "|")
    cache: dict = {}
    results = [run(race, cache) for group in groups for race in GROUPS[group]()]
    if cuda:
        print(f"\nPeak GPU memory: {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
