"""The parts of `make gpu-check` that could report a wrong figure. All of it runs with `ARGS=--small`."""

import itertools

import numpy as np
import pytest
import torch

from defectbench.runtime.training import train
from perf.gpu.measure import measure
from perf.gpu.parity import Outputs, compare


def test_a_shortened_training_is_projected_from_its_later_steps(tmp_path, monkeypatch):
    clock, durations = [0.0], itertools.chain([50.0], itertools.repeat(2.0))

    def step(index, rng):
        clock[0] += next(durations)
        return {"loss": torch.zeros(())}

    monkeypatch.setattr("perf.race.time.perf_counter", lambda: clock[0])
    measured = measure(lambda: train("net", 1000, step, {}, tmp_path, 0), steps=4)
    assert (measured.seconds, measured.seconds + measured.seconds_left) == (56, 50 + 999 * 2)


@pytest.mark.parametrize("noise, loss_factor, met", [(0.1, 1.001, True), (10, 1, False), (0, 1.1, False)])
def test_parity_fails_on_other_pixels_or_other_losses(noise, loss_factor, met):
    rng = np.random.default_rng(0)
    reference = Outputs(losses=np.array([1.0, 0.9]), pixels=rng.normal(128, 30, (100, 3)))
    outputs = Outputs(losses=reference.losses * loss_factor, pixels=reference.pixels + rng.normal(0, noise, (100, 3)))
    assert compare(outputs, reference, "fp32")["met"] == met
