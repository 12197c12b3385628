"""A plug-in's presets, ablations and settings, and the fingerprint of a notebook's class."""

import pytest

from defectbench import api
from defectbench.benchmark.config.notebook import Fingerprint
from defectbench.benchmark.config.presets import PRESETS
from defectbench.benchmark.config.setup import resolve

PLUGINS = """
from dataclasses import dataclass
from defectbench.methods.contract import Method, MethodConfig
from defectbench.methods.magic.config import MagicConfig

class Same(Method):
    Config = MagicConfig

@dataclass(frozen=True)
class OwnConfig(MagicConfig):
    sample_steps: int = 7
    T: int = 1
    presets = {"cpu": {"T": 2, "masks": {"steps": 9}}}
    ablations = [{"T": 0}]

class Own(Method):
    Config = OwnConfig

class Plain(Method):
    pass

class Misspelt(Method):
    class Config(MethodConfig):
        presets = {"gpu": {}}
"""


@pytest.fixture
def specs(tmp_path):
    (tmp_path / "theirs.py").write_text(PLUGINS)

    def of(name, **options):
        method = f"{tmp_path}/theirs.py:{name}" if name.istitle() else name
        return resolve(api.Request(methods=method, **options), with_controls=False).methods

    return of


@pytest.mark.parametrize("preset", PRESETS)
def test_a_plugin_with_magics_config_gets_magics_values(specs, preset):
    assert specs("Same", preset=preset)[0].settings == specs("magic", preset=preset)[0].settings


def test_a_subclass_adds_defaults_presets_and_ablations_of_its_own(specs):
    whole, ablated = specs("Own", preset="cpu", ablations=True)
    changed = {"sample_steps": 7, "T": 2}
    magic = specs("magic", preset="cpu")[0].settings
    assert whole.settings == magic | changed | {"masks": magic["masks"] | {"steps": 9}}
    assert (whole.label, ablated.label) == ("own", "own[T=0]")


def test_a_setting_with_a_capital_letter_can_be_set(specs):
    assert specs("Own", preset="cpu", settings={"own.T": 5})[0].label == "own[T=5]"


def test_mistakes_are_named(specs, cli):
    with pytest.raises(api.UserError, match="--ablations has nothing to run"):
        specs("Plain", ablations=True)
    with pytest.raises(api.UserError, match="Unknown preset 'gpu'"):
        specs("Misspelt")
    assert "run.count twice" in cli("bench", "--set", "run.count=2", "--set", "Run.Count=3", ok=False).err


@pytest.mark.parametrize(
    "helper",
    [
        "functools.partial(max, {0})",
        "Tint({0}).apply",
        "functools.cache(lambda: {0})",
        "collections.deque([{0}])",
        "collections.defaultdict(int, a={0})",
        "types.SimpleNamespace(a={0})",
        "numpy.random.default_rng({0})",
        "pathlib.Path('{0}')",
    ],
)
def test_an_edit_to_anything_that_a_notebooks_class_uses_changes_its_fingerprint(helper):
    cell = """
import collections, functools, numpy, pathlib, types
class Tint:
    def __init__(self, red: int): self.red = red
    def apply(self): return self.red
HELPER = %s
class Paint:
    size: int = 1
    def generate(self): return HELPER
"""

    def fingerprint(value):
        exec(cell % helper.format(value), namespace := {"__name__": "__main__"})
        return Fingerprint(namespace["Paint"]).digest

    assert fingerprint(1) == fingerprint(1) != fingerprint(2)
