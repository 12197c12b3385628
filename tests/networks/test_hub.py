"""Finding weights in the hub's cache, with a stand-in for the hub."""

import hashlib
import logging
import shutil

import pytest
import torch
from huggingface_hub.utils import filter_repo_objects
from safetensors.torch import load_file

from defectbench.networks import content
from defectbench.networks.config import NetworkSources
from defectbench.networks.diffusion import load_pipeline_parts
from defectbench.networks.hub import PINNED_REVISIONS, Weights
from defectbench.runtime.errors import UserError

TURBO = Weights("stabilityai/sd-turbo", "aliaug.backbone", "pipeline")
CLIP = NetworkSources().weights("clip")


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


class Hub:
    """Serves the folder `repository` under any id."""

    def __init__(self, cache):
        self.cache, self.repository, self.revisions = cache, None, []

    def snapshot(self, source, revision=None):
        return self.cache / f"models--{source.replace('/', '--')}/snapshots" / (revision or PINNED_REVISIONS[source])

    def download(self, source, revision, **patterns):
        self.revisions.append(revision)
        folder = self.snapshot(source, revision)
        for name in filter_repo_objects(files_in(self.repository), **patterns):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.repository / name, folder / name)
        return str(folder)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path / "cache")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(hub.cache))
    monkeypatch.setattr("huggingface_hub.snapshot_download", hub.download)
    return hub


def test_a_cache_with_only_the_fp16_variant_is_completed(hub, tiny):
    hub.repository = tiny["turbo"]
    cached = shutil.copytree(tiny["turbo"], hub.snapshot(TURBO.source))
    for path in list(cached.glob("*/*.safetensors")):
        path.rename(path.with_suffix(".fp16.safetensors"))
    assert TURBO.on_disk() is None
    assert load_pipeline_parts(TURBO.fetch())["unet"].config.in_channels == 4


@pytest.mark.parametrize("weights, name", [(TURBO, "turbo"), (CLIP, "clip")])
def test_a_cache_counts_only_with_every_file(weights, name, hub, tiny):
    hub.repository = tiny[name]
    cached = weights.fetch()
    assert files_in(cached) == files_in(tiny[name])
    for file in files_in(cached):
        (cached / file).rename(cached / "aside")
        assert weights.on_disk() is None, file
        (cached / "aside").rename(cached / file)
    assert weights.on_disk() == cached


def test_a_folder_without_its_tokenizer_is_refused(tiny, tmp_path):
    folder = shutil.copytree(tiny["clip"], tmp_path / "clip", ignore=shutil.ignore_patterns("tokenizer.json"))
    with pytest.raises(UserError, match=r"has no vocab\.json, merges\.txt.*--set networks\.clip=FOLDER"):
        NetworkSources(clip=str(folder)).weights("clip").fetch()


def test_sharded_weights_need_every_shard(hub, tiny, tmp_path):
    hub.repository = shutil.copytree(tiny["turbo"], tmp_path / "sharded")
    shutil.rmtree(hub.repository / "unet")
    load_pipeline_parts(tiny["turbo"])["unet"].to(memory_format=torch.contiguous_format).save_pretrained(
        hub.repository / "unet", max_shard_size="200KB"
    )
    shards = sorted(TURBO.fetch().glob("unet/*.safetensors"))
    assert len(shards) > 1 and load_pipeline_parts(TURBO.fetch())
    shards[-1].unlink()
    assert TURBO.on_disk() is None


def test_bin_files_are_fetched_only_where_needed_and_load_without_an_error(hub, tiny, tmp_path, caplog, monkeypatch):
    hub.repository = shutil.copytree(tiny["turbo"], tmp_path / "older")
    for part in ("unet", "vae"):
        path = hub.repository / part / "diffusion_pytorch_model.safetensors"
        torch.save(load_file(path), path.with_suffix(".bin"))
    path.rename(path.with_suffix(".fp16.safetensors"))
    folder = TURBO.fetch()
    assert [path.suffix for path in sorted(folder.glob("*/diffusion*"))] == [".safetensors", ".bin"]
    monkeypatch.setattr(logging.getLogger("diffusers"), "propagate", True)
    load_pipeline_parts(folder)
    assert not caplog.records


def test_the_pinned_commit_is_used_unless_the_setting_names_another(hub, tiny):
    hub.repository, other = tiny["clip"], "c0ffee" + "0" * 34
    assert CLIP.revision() == PINNED_REVISIONS[CLIP.source]
    assert NetworkSources(clip=f"{CLIP.source}@{other}").weights("clip").revision() == other
    assert set(hub.revisions) == {PINNED_REVISIONS[CLIP.source], other}


def test_every_default_hub_model_is_pinned(cli):
    values = [line.partition("=")[2] for line in cli("list", "--settings", "paper").out.splitlines()]
    assert {value for value in values if "/" in value} == set(PINNED_REVISIONS)


@pytest.mark.parametrize("is_shared", [False, True])
def test_weights_in_the_hubs_cache_are_named_without_being_read(is_shared, tmp_path, monkeypatch):
    (copy := tmp_path / "copy").mkdir()
    (copy / "model.safetensors").write_bytes(b"weights")
    expected, name = content.weights_digest(copy), hashlib.sha256(b"weights").hexdigest()
    blob, snapshot, shared = tmp_path / "model/blobs" / name, tmp_path / "model/snapshots/1", tmp_path / "blobs/ab"
    for folder in (blob.parent, snapshot, shared):
        folder.mkdir(parents=True)
    (shared / ("ab" * 32) if is_shared else blob).write_bytes(b"weights")
    if is_shared:
        blob.symlink_to("../../blobs/ab/" + "ab" * 32)
    (snapshot / "model.safetensors").symlink_to(f"../../blobs/{name}")
    monkeypatch.setattr(content, "file_digest", lambda path: pytest.fail(f"{path} was read"))
    assert content.weights_digest(snapshot) == expected
