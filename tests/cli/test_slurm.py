"""`--executor slurm` with real submitit, and shell scripts in place of the cluster."""

import os
from dataclasses import replace

import pytest

from defectbench import api

COMMANDS = {
    # Runs the job in the background, and again each time that it was requeued.
    "sbatch": """
        mkdir "$CLUSTER/running"
        (
            export SLURM_JOB_ID=7 SLURM_NTASKS=1 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_JOB_NUM_NODES=1
            while bash "$1"; rmdir "$CLUSTER/requeued"; do :; done
            rmdir "$CLUSTER/running"
        ) >> "$CLUSTER/log" 2>&1 < /dev/null &
        echo "Submitted batch job 7"
    """,
    "srun": 'while [[ $1 == --* ]]; do [[ $1 == --unbuffered ]] || shift; shift; done; exec "$@"',
    "scontrol": '[ "$1" = requeue ] && mkdir "$CLUSTER/requeued"',
    "squeue": '[ -d "$CLUSTER/running" ] && echo 7; true',
}
METHOD = """
import os, signal, time
from dataclasses import dataclass

from defectbench.methods.contract import MethodConfig
from defectbench.methods.controls import CutPaste


@dataclass(frozen=True)
class Config(MethodConfig):
    fits = False


class PreEmpted(CutPaste):
    Config = Config

    def load(self, folder):
        with open(os.environ["CLUSTER"] + "/starts", "a") as starts:
            is_first = not starts.tell()
            starts.write("x")
        if is_first:
            os.kill(os.getpid(), signal.SIGUSR2)  # what Slurm sends before it takes the node
            time.sleep(60)
"""


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    (folder := tmp_path / "cluster").mkdir()
    for name, script in COMMANDS.items():
        (folder / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("CLUSTER", str(folder))
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return folder


def test_a_job_that_slurm_requeues_is_waited_for_and_finishes(cluster, vials, tmp_path):
    (tmp_path / "method").mkdir()
    (tmp_path / "method/pre_empted.py").write_text(METHOD)
    method = f"{tmp_path}/method/pre_empted.py:PreEmpted"
    request = api.Request(methods=method, dataset=vials, preset="quick", executor="slurm", settings={"slurm.gpus": 0})
    assert api.generate(replace(request, out=tmp_path / "out"), 3, tmp_path / "set") == 6
    assert (cluster / "starts").read_text() == "xx"
