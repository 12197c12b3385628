import numpy as np
import pytest
from fakes import noise
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from defectbench.datasets.picture import from_arrays
from defectbench.evaluators.diagnostics.copies import NEAR_COPY, ReferenceIndex
from studies.near_copies import paste

SIZE = 96, 96


def textured(seed, label):
    """Smooth noise, with a ragged blob in the middle as its mask."""
    rng = np.random.default_rng(seed)
    grey, ragged = (ndimage.gaussian_filter(rng.normal(size=SIZE), sigma) for sigma in (1, 5))
    mask = np.hypot(*np.ogrid[-48:48, -48:48]) < 15 + 3 * ragged / ragged.std()
    return from_arrays(str(seed), label, (128 + 90 * grey).clip(0, 255).astype(np.uint8)[..., None].repeat(3, 2), mask)


def test_warped_and_faded_pastes_are_copies_and_other_defects_of_the_same_shape_are_not():
    references = [textured(seed, "stain") for seed in range(3)]
    index, rng = ReferenceIndex(references), np.random.default_rng(0)
    pastes = [paste(references[seed % 3], textured(50 + seed, "good"), rng) for seed in range(15)]
    assert np.mean([index.likeness(*pair) >= NEAR_COPY for pair in pastes]) >= 0.8
    others = [from_arrays("other", "stain", normal.image(), sample.mask()) for sample, normal in pastes]
    assert max(index.likeness(other) for other in others) < NEAR_COPY


@pytest.mark.filterwarnings("error")
@given(st.integers(0, 47), st.integers(0, 63), st.integers(1, 48), st.integers(1, 64), st.booleans())
def test_any_mask_has_a_likeness_and_an_untouched_image_is_no_copy(top, left, height, width, flat):
    mask = np.zeros((48, 64), bool)
    mask[top : top + height, left : left + width] = True
    defect = from_arrays("defect", "stain", noise(0) * (not flat), mask)
    index = ReferenceIndex([defect])
    assert 0 <= index.likeness(defect) <= 1
    assert index.likeness(defect, normal=defect) < NEAR_COPY
