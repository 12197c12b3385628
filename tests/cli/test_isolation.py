"""Whatever a plug-in does, no other result changes, and its user learns what happened."""

import textwrap

import pytest
from fakes import scores, small

HEAD = """
from defectbench.methods.contract import Method, Synthetic
from defectbench.methods.controls import ControlConfig
from defectbench.methods.placement.place import place
"""


def plugin(folder, body, head="", name="mine.py"):
    """A method that paints `value` under each mask, after `body` has run."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"""{HEAD}{head}
class Mine(Method):
    Config = ControlConfig

    def generate(self, draws):
        value = 0
{textwrap.indent(body, " " * 8)}
        samples = [Synthetic(d.normal.image(), place(self.support, d).mask) for d in draws]
        for sample in samples:
            sample.image[sample.mask] = value
        return samples
""")
    return f"{path}:Mine"


def bench(cli, vials, out, method, ok=True, workers=0):
    options = "--dataset", vials, "--method", method, "--evaluators", "segmenter"
    return cli("bench", *options, *small(out, workers), ok=ok)


def generated(cli, vials, out, method, ok=True):
    """Whether the method ran; or the error."""
    to = out.parent / f"set{len(list(out.parent.glob('set*')))}"
    run = cli("generate", "--dataset", vials, "--method", method, "--to", to, *small(out), ok=ok)
    return "Every job is cached" not in run.err if ok else run.err


@pytest.mark.parametrize("workers", [0, 1])
def test_a_method_that_spoils_its_process_changes_no_other_score(workers, cli, vials, tmp_path, no_mlflow):
    head = """
import os, cv2, torch
torch.set_grad_enabled(False)
torch.set_default_dtype(torch.float64)
os.environ["ONEDNN_MAX_CPU_ISA"] = "SSE41"
os.chdir("/")
"""
    body = """
from defectbench.datasets import picture
for each in self.support.normals + self.support.references:
    torch.from_numpy(each.image()).zero_()
for array in picture._cache.values():
    if array.ndim == 3:
        torch.from_numpy(array).fill_(255)
"""
    bench(cli, vials, tmp_path / "clean", "cut-paste")
    bench(cli, vials, tmp_path / "spoilt", plugin(tmp_path, body, head), workers=workers)
    others = scores(tmp_path / "spoilt").query("method != 'mine'").reset_index(drop=True)
    assert others.equals(scores(tmp_path / "clean"))


@pytest.mark.parametrize(
    ("package", "statement"),
    [(False, "from .parts import VALUE"), (False, "from parts import VALUE"), (True, "from ..parts import VALUE")],
)
def test_an_edit_to_any_file_of_a_plugin_reruns_it(package, statement, cli, vials, tmp_path):
    folder, out = tmp_path / "theirs", tmp_path / "out"
    method = plugin(folder, "value = VALUE", statement, "inner/mine.py" if package else "mine.py")
    for name in ("__init__.py", "inner/__init__.py") if package else ():
        (folder / name).touch()
    dot = "." if "." in statement else ""
    (folder / "parts.py").write_text(f"from {dot}deep.value import VALUE")
    (folder / "deep").mkdir()
    (folder / "deep/value.py").write_text(
        "from pathlib import Path\nVALUE = 1 + int(Path(__file__).with_name('offset.json').read_text())"
    )
    (folder / "deep/offset.json").write_text("1")
    assert generated(cli, vials, out, method)
    (folder / "unrelated.py").write_text("x = 1")
    assert not generated(cli, vials, out, method)
    (folder / "deep/offset.json").write_text("2")
    assert generated(cli, vials, out, method)
    (folder / "deep/value.py").write_text("VALUE = 7")
    assert generated(cli, vials, out, method)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("import sys; sys.exit(3)", "exited with status 3"),
        ("import os; os._exit(0)", "exited with status 0"),
        ("import os; os.abort()", "signal: Abort"),
        ("input()", "EOFError"),
    ],
)
def test_a_plugin_that_ends_its_process_is_not_blamed_on_memory(body, message, cli, vials, tmp_path):
    error = generated(cli, vials, tmp_path / "out", plugin(tmp_path, body), ok=False)
    assert message in error and "memory" not in error.replace(str(tmp_path), "")


def test_a_plugin_that_exits_as_it_loads_gets_a_message(cli, vials, tmp_path):
    error = generated(cli, vials, tmp_path / "out", plugin(tmp_path, "", "raise SystemExit(2)"), ok=False)
    assert "Cannot load Mine" in error and "SystemExit" in error


def test_a_silent_plugin_is_shown_to_be_running(cli, vials, tmp_path, monkeypatch):
    monkeypatch.setattr("defectbench.benchmark.engine.scheduler.SECONDS_BETWEEN_SIGNS_OF_LIFE", 0.2)
    method = plugin(tmp_path, "import time; time.sleep(0.3)")
    run = cli("generate", "--dataset", vials, "--method", method, "--to", tmp_path / "set", *small(tmp_path / "out"))
    assert "generate mine, vials, seed 0: still running after" in run.err
