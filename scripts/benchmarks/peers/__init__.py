"""Other libraries. Each has a module, imported only in its own process, whose `prepare` takes a
`Peer`, a case and its arguments, and returns what the library's users would call, with a remark."""

from dataclasses import dataclass, field
from importlib import import_module

import autotune as at

_MODULES = {
    "NumPy": "in_numpy",
    "SciPy": "in_numpy",
    "torch.compile": "in_torch",
    "PyTorch": "in_torch",
    "ONNX Runtime": "in_onnx",
    "Numba": "in_numba",
    "TVM": "in_tvm",
    "Halide": "in_halide",
}
NAMES = tuple(_MODULES)


@dataclass(frozen=True)
class Peer:
    name: str
    target: at.Target = field(default_factory=at.Target)
    trials: int = 64  # of TVM's search
    kept: str | None = None  # a folder where TVM's search is kept for later runs

    @property
    def process(self):
        return _MODULES[self.name]

    @property
    def is_on_host(self):
        """Otherwise it is held to AVX2."""
        return self.target.cpu == at.Target().cpu

    @property
    def module(self):
        return import_module(f"benchmarks.peers.{self.process}")


def settings(target):
    """The environment that holds the peers to a target. ONNX Runtime has no setting for AVX2."""
    pools = ("OPENBLAS", "OMP", "MKL", "NUMBA", "TVM", "HL")
    threads = {f"{pool}_NUM_THREADS": str(target.threads) for pool in pools}
    if target.cpu == at.Target().cpu:
        return threads
    return threads | {
        "OPENBLAS_CORETYPE": "Haswell",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "ATEN_CPU_CAPABILITY": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "NUMBA_CPU_NAME": target.cpu,
        "NUMBA_CPU_FEATURES": ",".join(f"+{feature}" for feature in sorted(target.features)),
    }
