"""What a run computes on, and whether that can run its preset."""

from dataclasses import dataclass

from defectbench.benchmark.config.settings import RunConfig
from defectbench.benchmark.engine.slurm_config import SlurmConfig
from defectbench.runtime.devices import DeviceChoice, Gpu, Precision, check_cuda
from defectbench.runtime.environment import processor_has_bf16

MIN_GPU_GIB = {"fast": {"bf16": 11, "fp32": 14}, "paper": {"bf16": 20, "fp32": 20}}
"""For the presets that need a GPU: their simulated peaks, and about 3 GiB for CUDA itself."""


@dataclass(frozen=True, kw_only=True)
class Hardware:
    choice: DeviceChoice
    gpus: tuple[Gpu, ...] = ()
    """This machine's cards that the run uses."""
    problem: str = ""
    """Why the run must not start, with the remedy."""

    def describe(self) -> str:
        """Like `NVIDIA H100, bf16`."""
        names = ", ".join(dict.fromkeys(gpu.name for gpu in self.gpus)) or self.choice.device
        return f"{names}, {self.choice.precision}"


def default_preset(run: RunConfig) -> str:
    """For any dataset but `demo`."""
    hardware = local_hardware("fast", run)
    return "fast" if hardware.gpus and not hardware.problem else "cpu"


def local_hardware(preset: str, run: RunConfig) -> Hardware:
    """A device that `run.device` names is used whatever the preset, if it works at all."""
    on_cpu = _cpu_choice(run, processor_has_bf16())
    if run.device == "cpu":
        return Hardware(choice=on_cpu)
    cuda = check_cuda()
    if not cuda.gpus:
        if run.device == "cuda":
            return Hardware(choice=on_cpu, problem=f"run.device is cuda, but {cuda.problem}.")
        return Hardware(choice=on_cpu, problem=_no_gpu(preset, cuda.problem))

    # A workstation may have a small card for its screen beside a large one.
    large = tuple(gpu for gpu in cuda.gpus if gpu.memory_gib >= _needed_gib(preset, run, gpu))
    gpus, problem = large or cuda.gpus, ""
    if not large and run.device == "auto":
        best = max(gpus, key=lambda gpu: gpu.memory_gib)
        problem = (
            f"The preset {preset} needs {_needed_gib(preset, run, best)} GiB of GPU memory, and the {best.name} has "
            f"{best.memory_gib:.1f}. Choose a smaller preset, or add --set run.device=cuda to try anyway."
        )
    return Hardware(choice=DeviceChoice(device="cuda", precision=_precision(run, gpus)), gpus=gpus, problem=problem)


def slurm_hardware(preset: str, run: RunConfig, slurm: SlurmConfig) -> Hardware:
    """This machine cannot see the nodes' cards, so each job checks its own and stops if it does not work."""
    if run.device == "cpu":
        return Hardware(choice=_cpu_choice(run))
    if run.device == "auto" and not slurm.gpus:
        return Hardware(choice=_cpu_choice(run), problem=_no_gpu(preset, "slurm.gpus is 0"))
    return Hardware(choice=DeviceChoice(device="cuda", precision=run.precision))


def _cpu_choice(run: RunConfig, has_bf16: bool = False) -> DeviceChoice:
    if run.precision != "auto":
        return DeviceChoice(device="cpu", precision=run.precision)
    return DeviceChoice(device="cpu", precision="bf16" if has_bf16 else "fp32")


def _no_gpu(preset: str, cause: str) -> str:
    if preset not in MIN_GPU_GIB:
        return ""
    return (
        f"The preset {preset} needs a CUDA GPU, but {cause}. Use --preset cpu, or add --set run.device=cpu to run "
        "it on the CPU anyway, which is very slow. `defectbench doctor` shows what this machine has."
    )


def _precision(run: RunConfig, gpus: tuple[Gpu, ...]) -> Precision:
    """One for all the cards, so that arms stay comparable."""
    if run.precision != "auto":
        return run.precision
    return "bf16" if all(gpu.has_bf16 for gpu in gpus) else "fp32"


def _needed_gib(preset: str, run: RunConfig, gpu: Gpu) -> int:
    return MIN_GPU_GIB[preset][_precision(run, (gpu,))] if preset in MIN_GPU_GIB else 0
