import threading
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from fakes import box, noise
from hypothesis import given
from hypothesis import strategies as st

from defectbench.datasets.picture import Picture, Support, from_arrays
from defectbench.evaluators.arms import Arm, Pool
from defectbench.evaluators.contract import Task
from defectbench.evaluators.feeding import StepFeeder, batches_by_shape, frame_cache
from defectbench.evaluators.views import Scale

PICTURE = from_arrays("a", "a", noise(0), box())


def pictures(role, label, count):
    return tuple(replace(PICTURE, name=f"{role}{i}", label=label, digest=f"{role}{label}{i}") for i in range(count))


def task_of(references, samples, seed):
    support = Support(
        "part", pictures("normal", "good", 5), pictures("real", "a", references) + pictures("real", "b", 1)
    )
    return Task(support=support, synthetic=pictures("sample", "a", samples) + pictures("sample", "b", 3), seed=seed)


def drawn(task, training, steps=60):
    arm = Arm(task, training)
    own = arm.pictures
    return [own[index] for index in arm.batches(steps, 4, 2).ravel()]


@given(st.integers(1, 9), st.integers(1, 40), st.integers(0, 2**60))
def test_arms_draw_the_same_except_where_one_has_a_sample(references, samples, seed):
    task = task_of(references, samples, seed)
    real, mixed, synthetic = (drawn(task, name) for name in ("real", "real+synthetic", "synthetic"))
    assert all(ours in pair for ours, *pair in zip(mixed, real, synthetic, strict=True))
    assert [p.label for p in real] == [p.label for p in synthetic]
    assert not set(real) & set(task.synthetic) and not set(synthetic) & set(task.references)


@given(st.integers(1, 9), st.integers(1, 40), st.integers(0, 2**60))
def test_types_sources_and_pictures_get_equal_shares(references, samples, seed):
    task = task_of(references, samples, seed)
    shares = Counter((p.label, p in task.synthetic) for p in drawn(task, "real+synthetic") if p.label != "good")
    assert list(shares.values()) == [60] * 4
    counts = Counter(p for p in drawn(task, "synthetic") if p.label == "a")
    assert len(counts) == samples and max(counts.values()) - min(counts.values()) <= 1


def test_another_seed_draws_in_another_order():
    assert drawn(task_of(5, 5, 0), "real") != drawn(task_of(5, 5, 1), "real")


@given(st.integers(1, 50), st.integers(1, 50))
def test_every_sample_gets_a_view(samples, views):
    pool = Pool(label="a", pictures=pictures("sample", "a", samples))
    counts = Counter(pool.spread(views))
    assert len(counts) == samples and counts.total() == max(samples, views)


def test_an_arm_of_a_thousand_frames_is_decoded_once():
    decoded = []

    class Pixels:
        def image(self):
            decoded.append(1)
            return np.zeros((300, 300, 3), np.uint8)

    arm = [Picture(str(i), "good", f"large arm {i}", (300, 300), Pixels()) for i in range(1000)]
    frame = frame_cache(lambda _: (256, 256))
    assert {frame(picture)[0].shape for picture in arm + arm} == {(256, 256, 3)}
    assert len(decoded) == 1000


def test_batches_are_made_ahead_of_their_step_from_where_a_training_resumes():
    next_is_made = threading.Event()

    def make(step):
        assert step >= 7
        if step == 8:
            next_is_made.set()
        return step

    feeder = StepFeeder(make, 12)
    assert feeder.batch(7) == 7
    assert next_is_made.wait(60)
    assert [feeder.batch(step) for step in range(8, 12)] == [8, 9, 10, 11]


@given(st.lists(st.sampled_from([(256, 256), (128, 300), (2000, 2000)]), max_size=30))
def test_test_images_go_in_batches_of_one_shape(shapes):
    batches = batches_by_shape(shapes)
    assert sorted(index for batch in batches for index in batch) == list(range(len(shapes)))
    assert all(len({shapes[index] for index in batch}) == 1 for batch in batches)
    assert sum(shapes[batch[0]] == (256, 256) for batch in batches) == -(-shapes.count((256, 256)) // 4)


@given(st.integers(200, 3000), st.integers(200, 3000))
def test_frames_keep_their_proportions_and_come_near_the_usual_area(height, width):
    usual, other = replace(PICTURE, size=(1000, 400)), replace(PICTURE, size=(height, width))
    scale = Scale.of([usual, usual, other], 256)
    assert np.prod(scale.shape(usual)) == pytest.approx(256**2, rel=0.01)
    assert np.divide(*scale.shape(other)) == pytest.approx(height / width, rel=0.02)
    assert 0.49 < np.prod(scale.shape(other)) / 256**2 < 2.03
    assert Scale.of([usual], 0).shape(other) == other.size
