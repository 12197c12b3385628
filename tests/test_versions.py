"""A result is named by declared versions, so behaviour may change only together with a version."""

import pytest

from regression.versions import PARTS, faults


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("versions")


@pytest.mark.parametrize("part", PARTS)
def test_behaviour_is_what_its_version_had(part, work):
    assert not faults(work, part)
