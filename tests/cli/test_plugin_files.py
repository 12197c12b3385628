"""No edit to a plug-in's files gets a stale answer, and a new setting renames nothing."""

import shutil

import numpy as np
import pytest
from fakes import read, save, small

from defectbench import api
from defectbench.benchmark.config.setup import resolve
from defectbench.benchmark.planning.identity import method_version
from defectbench.benchmark.workflows.session import make_planner

METHOD = """
import sys
from dataclasses import dataclass
from pathlib import Path
import cv2
from defectbench.methods.contract import Method, MethodConfig, Synthetic
from defectbench.runtime.settings import Pretrained

@dataclass(frozen=True)
class Settings(MethodConfig):
    fits = False
    {fields}

class Mine(Method):
    Config, version = Settings, 1

    def generate(self, draws):
        here = Path(__file__).parent
        {body}
        return [Synthetic(0 * d.normal.image() + int(value), d.reference.mask()) for d in draws]
"""


@pytest.fixture
def plugin(tmp_path):
    def write(body="value = 0", fields=""):
        (tmp_path / "theirs").mkdir(exist_ok=True)
        (tmp_path / "theirs/mine.py").write_text(METHOD.format(body=body, fields=fields))
        return f"{tmp_path}/theirs/mine.py:Mine"

    return write


@pytest.fixture
def painted(cli, vials, tmp_path):
    """The value that a run paints, and whether the cache gave it."""

    def run(method, *options):
        shutil.rmtree(to := tmp_path / "set", ignore_errors=True)
        done = cli("generate", "--dataset", vials, "--method", method, "--to", to, *small(tmp_path / "out"), *options)
        return read(to / "vials/crack/image/0.png").max(), "Every job is cached" in done.err

    return run


def version(method, **settings):
    setup = resolve(api.Request(methods=method, settings=settings), with_controls=False)
    return method_version(setup.methods[0], make_planner(setup, ()).found)


def test_a_file_that_nothing_declares_or_names_is_followed(plugin, painted, tmp_path):
    method = plugin(
        "sys.path.append(str(here.parent)); import far; value = far.V + int(next(here.glob('*.p*h')).read_text())"
    )
    (tmp_path / "theirs/prior.pth").write_text("10")
    (tmp_path / "far.py").write_text("V = 1")
    assert [painted(method), painted(method)] == [(11, False), (11, True)]
    (tmp_path / "theirs/prior.pth").write_text("20")
    assert painted(method) == (21, False)
    (tmp_path / "far.py").write_text("V = 2")
    assert painted(method) == (22, False)


def test_files_that_a_compiled_library_reads_are_followed_by_name(plugin, painted, tmp_path):
    files = "[here / 'a.png', here / 'b.png', self.config.file]"
    body = f"value = sum(k * int(cv2.imread(str(p)).max()) for k, p in enumerate({files}, 1))"
    method, options = plugin(body, "file: str = ''"), ("--set", f"mine.file={tmp_path}/c.png")

    def store(*values):
        for name, value in zip(("theirs/a.png", "theirs/b.png", "c.png"), values, strict=True):
            save(tmp_path / name, np.full((4, 4), value, np.uint8))
        return painted(method, *options)[0]

    assert [store(1, 2, 0), store(2, 1, 0), store(2, 1, 10)] == [5, 4, 34]


def test_declared_weights_arrive_and_count_by_content(plugin, painted, tmp_path):
    method = plugin("value = (self.weights['prior'] / 'a/level').read_text()", "prior: Pretrained = 'weights'")
    (tmp_path / "theirs/weights/a").mkdir(parents=True)
    (tmp_path / "theirs/weights/a/level").write_text("7")
    copy = shutil.copytree(tmp_path / "theirs/weights", tmp_path / "copy")
    assert [painted(method), painted(method, "--set", f"mine.prior={copy}")] == [(7, False), (7, True)]
    assert version(method) == version(method, **{"mine.prior": copy})
    (copy / "a").rename(copy / "b")
    assert version(method) != version(method, **{"mine.prior": copy})
    with pytest.raises(api.UserError, match=r"mine.prior is './gone', which is no file or folder"):
        version(method, **{"mine.prior": "./gone"})


def test_declared_weights_may_be_on_the_hub(plugin):
    setup = resolve(api.Request(methods=plugin(fields="prior: Pretrained = 'timm/resnet18.a1_in1k'")), False)
    (found,) = make_planner(setup, ()).found.values()
    assert (found.path / "model.safetensors").is_file() and len(found.revision) == 40


def test_a_backbone_may_be_of_another_architecture(plugin, tmp_path):
    (tmp_path / "dit/transformer").mkdir(parents=True)
    (tmp_path / "dit/model_index.json").write_text('{"transformer": ["diffusers", "SD3Transformer2DModel"]}')
    versions = set()
    for content in (b"1", b"2"):
        (tmp_path / "dit/transformer/diffusion_pytorch_model.safetensors").write_bytes(content)
        versions.add(version(plugin(), **{"mine.backbone": tmp_path / "dit"}))
    assert len(versions) == 2
    with pytest.raises(api.UserError, match="not an inpainting model"):
        version("magic", **{"magic.backbone": tmp_path / "dit"})


def test_a_new_setting_renames_no_result_until_it_is_changed(plugin):
    before, method = version(plugin()), plugin(fields="novelty: float = 0.0")
    assert version(method) == before != version(method, **{"mine.novelty": 1})
