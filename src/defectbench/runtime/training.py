"""The one training loop: seeded by step, resumable, and intolerant of a non-finite loss."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from defectbench.runtime.compute import accelerator
from defectbench.runtime.files import atomic, write_json
from defectbench.runtime.hashing import derive_seed, file_digest
from defectbench.runtime.muon import Muon
from defectbench.runtime.progress import say, track

SECONDS_BETWEEN_CHECKPOINTS = 20.0
STEPS_BETWEEN_READS = 25
"""Reading a loss waits for the GPU, which then idles while the next step is prepared."""
CURVE_POINTS = 100

Losses = Mapping[str, torch.Tensor]
Step = Callable[[int, np.random.Generator], Losses]
Stateful = nn.Module | torch.optim.Optimizer


def adamw(parameters: Iterable[nn.Parameter], weight_decay: float = 0.01) -> torch.optim.AdamW:
    """`optimizer_step` sets the rate at each step, so there is no scheduler state to save."""
    return torch.optim.AdamW([p for p in parameters if p.requires_grad], weight_decay=weight_decay, fused=True)


def make_optimizer(name: str, parameters: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
    """`muon` or `adamw`, for the parameters that train."""
    return Muon(parameters) if name == "muon" else adamw(parameters)


def cosine_lr(peak: float, step: int, steps: int) -> float:
    """A short warm-up, and then cosine decay to a hundredth of `peak`."""
    warm_up = min(1.0, (step + 1) / max(1.0, 0.04 * steps))
    return peak * warm_up * (0.01 + 0.99 * (1 + math.cos(math.pi * step / steps)) / 2)


def optimizer_step(
    optimizer: torch.optim.Optimizer, loss: torch.Tensor, lr: float, clip: float | None = 1.0
) -> torch.Tensor:
    """One update down the gradient of `loss`. Returns the loss unread, for `train` to check and record."""
    optimizer.zero_grad(set_to_none=True)
    accelerator().backward(loss)
    apply_gradients(optimizer, lr, clip)
    return loss.detach()


def apply_gradients(optimizer: torch.optim.Optimizer, lr: float, clip: float | None = 1.0) -> None:
    """An update by the gradients that are there, which it clears. It serves a second optimiser with another rate."""
    for group in optimizer.param_groups:
        group["lr"] = lr * group.get("lr_share", 1)
        if clip is not None:
            nn.utils.clip_grad_norm_(group["params"], clip, foreach=True)
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)


def trained_state(network: nn.Module) -> dict[str, torch.Tensor]:
    """Everything that training can change: trainable parameters and buffers."""
    frozen = {name for name, p in network.named_parameters(remove_duplicate=False) if not p.requires_grad}
    return {k: v.detach().cpu().contiguous() for k, v in network.state_dict().items() if k not in frozen}


def load_trained_state(network: nn.Module, state: Mapping[str, torch.Tensor]) -> None:
    """The inverse of `trained_state`."""
    if set(state) != set(trained_state(network)):
        raise ValueError("the saved weights do not belong to this network")
    network.load_state_dict(state, strict=False)


def train(
    name: str,
    steps: int,
    step: Step,
    state: Mapping[str, Stateful],
    folder: Path,
    seed: int,
    log: dict[str, Any] | None = None,
) -> None:
    """Call `step(index, rng)` `steps` times, going on from the checkpoint in `folder` if there is one.

    Each step's randomness comes from its index alone, so a resumed training ends where an
    uninterrupted one does. `log` is saved and restored along with `state`. The losses that
    `step` returns go to `losses/<name>.json`.
    """
    progress: dict[str, Any] = {"done": 0, "losses": {}, "log": log}
    checkpoints = folder / "resume" / name
    if saved := _latest_checkpoint(checkpoints):
        progress = saved["progress"]
        for key, part in state.items():
            if isinstance(part, nn.Module):
                load_trained_state(part, saved[key])
            else:
                part.load_state_dict(saved[key])
        if log is not None:
            log.update(progress["log"])
            progress["log"] = log
        say(f"    {name}: resuming at step {progress['done']} of {steps}")

    due = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
    unread: list[Losses] = []
    for index in track(range(progress["done"], steps), name):
        step_seed = derive_seed(seed, name, index)
        torch.manual_seed(step_seed)
        unread.append(step(index, np.random.default_rng(step_seed)))
        progress["done"] = index + 1
        now = time.monotonic()
        if now >= due or len(unread) == STEPS_BETWEEN_READS:
            _read_losses(unread, progress["losses"])
        if now >= due:
            _save_checkpoint(checkpoints, state, progress)
            # A full-size U-Net takes long to write: keep that under a twentieth of the time.
            due = time.monotonic() + max(SECONDS_BETWEEN_CHECKPOINTS, 20 * (time.monotonic() - now))
    _read_losses(unread, progress["losses"])
    curves = {key: _curve(values) for key, values in progress["losses"].items()}
    write_json(folder / "losses" / f"{name}.json", curves)


def _read_losses(unread: list[Losses], history: dict[str, list[float]]) -> None:
    """Move losses into `history`. This comes before each checkpoint, so none is saved after a non-finite loss."""
    for losses in unread:
        for key, loss in losses.items():
            if not math.isfinite(value := float(loss)):
                raise FloatingPointError(f"the training loss is {value}; lower the learning rate")
            history.setdefault(key, []).append(value)
    unread.clear()


def _save_checkpoint(folder: Path, state: Mapping[str, Stateful], progress: dict[str, Any]) -> None:
    parts = {k: trained_state(p) if isinstance(p, nn.Module) else p.state_dict() for k, p in state.items()}
    with atomic(folder / "next") as temporary, temporary.open("wb") as file:
        torch.save({**parts, "progress": progress}, file)
    # The name is the content's digest, which is how a damaged checkpoint is recognised.
    newest = (folder / "next").replace(folder / f"{file_digest(folder / 'next')}.pt")
    for old in set(folder.glob("*.pt")) - {newest}:
        old.unlink()


def _latest_checkpoint(folder: Path) -> dict[str, Any] | None:
    for path in sorted(folder.glob("*.pt"), key=lambda p: -p.stat().st_mtime_ns):
        if file_digest(path) == path.stem:
            return torch.load(path, map_location="cpu", weights_only=True)
    return None


def _curve(values: list[float]) -> list[tuple[int, float]]:
    """(last step, mean loss) of at most CURVE_POINTS runs of steps."""
    runs = np.array_split(np.arange(len(values)), min(CURVE_POINTS, len(values)))
    return [(int(run[-1]) + 1, float(np.mean(values[run[0] : run[-1] + 1]))) for run in runs]
