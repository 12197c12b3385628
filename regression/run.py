"""The regression run. Exits with 1 and names what failed.

1. Sabotage: the tests' check of declared versions must fail on copies of the package in which something is broken.
2. Floors: after a real, small run on any seed, every method and evaluator must clear a score floor.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import defectbench
from defectbench.runtime.cores import cores, worker_environment
from regression.behaviour import vials
from regression.floors import check_floors
from regression.versions import update

SABOTAGE = [
    ("magic", "guidance sign flipped", "diffusion/sampler.py", "empty + scale * (", "empty - scale * ("),
    (
        "magic",
        "adapter not loaded",
        "methods/magic/method.py",
        "load_trained(self.backbone.unet, folder / TEXTURE)",
        "pass",
    ),
    ("tfidg", "guidance sign flipped", "methods/tfidg/sampler.py", "clean = clean - (sigma", "clean = clean + (sigma"),
    (
        "aliaug",
        "mask ignored",
        "methods/aliaug/method.py",
        "normals, window_masks, text",
        "normals, 0 * window_masks, text",
    ),
    (
        "aliaug",
        "adapter not loaded",
        "methods/aliaug/method.py",
        "load_trained(self.generator, folder / ADAPTER)",
        "pass",
    ),
    ("magic fast", "no LoRA on convolutions", "methods/magic/texture.py", "ATTENTION + CONVOLUTIONS)", "ATTENTION)"),
    ("tfidg paper", "ControlNet unheard", "methods/tfidg/sampler.py", "self.condition, **control)", "self.condition)"),
    ("protocol fewshot", "shots drawn otherwise", "datasets/split.py", 'derive_seed("shots"', 'derive_seed("shot"'),
    ("protocol fewshot", "fewer places fit", "methods/placement/search.py", "\nTOLERANCE = ", "\nTOLERANCE = -0.2 + "),
    ("segmenter paper", "weights never updated", "runtime/training.py", "    optimizer.step()", "    pass"),
    ("segmenter paper", "another pooling", "evaluators/segmenter/draem.py", "F.max_pool2d(", "F.avg_pool2d("),
    (
        "segmenter paper",
        "tested in training mode",
        "evaluators/segmenter/training.py",
        "network.eval()",
        "network.train()",
    ),
    ("diagnostics", "threshold moved", "evaluators/diagnostics/copies.py", "\nNEAR_COPY = ", "\nNEAR_COPY = 0.03 + "),
]
"""The part to check, its fault, and the file with the text to replace."""


def missed_sabotage(work: Path, number: int) -> str:
    """A message if the check of versions passes a broken copy of the package."""
    part, fault, file, sound, broken = SABOTAGE[number]
    package = shutil.copytree(Path(defectbench.__file__).parent, work / f"broken{number}/defectbench")
    source = (package / file).read_text()
    if source.count(sound) != 1:
        return f"{file} no longer holds `{sound}` once. Update SABOTAGE."
    (package / file).write_text(source.replace(sound, broken))
    command = [sys.executable, "-m", "regression.versions", str(work), part]
    environment = os.environ | worker_environment(threads=1) | {"PYTHONPATH": str(package.parent)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        return done.stderr
    moved = [line for line in json.loads(done.stdout) if "raise its version" in line]
    print(f"{part}, {fault}: {len(moved)} numbers moved", flush=True)
    return "" if moved else f"The check of versions passes {part} with its {fault}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="an MVTec AD folder, whose bottle is run as well")
    parser.add_argument("--seed", type=int, default=0, help="for the floors")
    parser.add_argument("--only", choices=["sabotage", "floors"])
    parser.add_argument("--update", action="store_true", help="store the behaviour of whatever has a new version")
    options = parser.parse_args()
    failures = []
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        vials(work)
        if options.update:
            sys.exit("\n".join(update(work)) or None)
        if options.only in (None, "sabotage"):
            with ThreadPoolExecutor(cores()) as pool:
                failures += filter(None, pool.map(partial(missed_sabotage, work), range(len(SABOTAGE))))
        if options.only in (None, "floors"):
            failures += check_floors(work, options.seed, options.data)
    print("\n".join(failures) or "The regression run passed.")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
