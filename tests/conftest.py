import contextlib
import io
import os
import shutil
from dataclasses import dataclass

# Two test processes share the cores, and scores repeat exactly only at one thread count.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
os.environ["OPENCV_FOR_THREADS_NUM"] = "1"
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # `make gpu-check` is the test for a GPU
os.environ.pop("MLFLOW_TRACKING_URI", None)

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@dataclass
class Run:
    code: int
    out: str
    err: str


def run_cli(*arguments, ok=True):
    from defectbench.cli.app import main

    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), pytest.raises(SystemExit) as exit_info:
        main([str(argument) for argument in arguments])
    code = exit_info.value.code
    run = Run(1 if isinstance(code, str) else code or 0, out.getvalue(), err.getvalue() + str(code or ""))
    assert (run.code == 0) == ok, run.err
    return run


@pytest.fixture(scope="session")
def cli():
    """Runs the command line in this process, and asserts that it succeeded, or with ok=False that it failed."""
    return run_cli


@pytest.fixture
def no_mlflow(monkeypatch):
    """Making MLflow's database takes longer than most tests."""
    monkeypatch.setattr("defectbench.benchmark.results.tracking.mirror", lambda records, out: None)


@pytest.fixture(scope="session")
def vials(tmp_path_factory):
    """A small rendered category in MVTec's layout. Copy it before changing it."""
    from defectbench.datasets.demo import write_rendered

    folder = tmp_path_factory.mktemp("data") / "vials"
    write_rendered(folder, normals=6, test_normals=3, defects=6, types=("crack", "particle"), size=64)
    return folder


@pytest.fixture(scope="session")
def support():
    from fakes import rendered

    from defectbench.datasets.picture import Support

    references = [rendered(10 + i, kind) for i, kind in enumerate(("particle", "particle", "stain", "stain"))]
    return Support("vials", tuple(rendered(i) for i in range(4)), tuple(references))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Folders of small random models built like the real ones."""
    from perf.gpu.random_models import save_models

    return save_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def with_real_autoencoder(tiny, tmp_path_factory):
    """`tiny`, with Stable Diffusion's own autoencoder in each pipeline."""
    from perf.gpu.random_models import PIPELINES
    from studies.round_trip import real_autoencoder

    try:
        autoencoder = real_autoencoder()
    except OSError as error:
        pytest.skip(f"stabilityai/sd-vae-ft-mse could not be downloaded: {error}")
    root = tmp_path_factory.mktemp("real")
    for name in PIPELINES:
        shutil.copytree(tiny[name], root / name, ignore=shutil.ignore_patterns("vae"))
        (root / name / "vae").symlink_to(autoencoder)
    return tiny | {name: root / name for name in PIPELINES}


@pytest.fixture(scope="session")
def pretrained():
    from defectbench.networks.config import NetworkSources

    return {name: NetworkSources().weights(name).fetch() for name in ("resnet18", "resnet34", "vgg16", "dinov2")}
