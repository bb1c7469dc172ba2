import re

import numpy as np
import pytest

import autotune as at
from tests.scheduling import whole_numbers

A, B = whole_numbers(37, 53), whole_numbers(53, 131)


@pytest.mark.parametrize(
    ("cpu", "instruction"),
    [
        ("avx512", r"vfmadd\d+ps\s.*%zmm"),
        ("skylake-avx512", r"vfmadd\d+ps\s.*%zmm"),
        ("avx2", r"vfmadd\d+ps\s.*%ymm"),
        ("neon", r"fmla\s+v\d+\.4s"),
    ],
)
@pytest.mark.parametrize(
    "workload",
    [
        lambda: at.ops.matmul.workload(A, B),
        lambda: at.ops.conv2d.workload(whole_numbers(1, 8, 9, 64), whole_numbers(12, 8, 3, 3)),
    ],
)
def test_contractions_use_the_targets_vector_multiply_add(cpu, instruction, workload):
    assert len(re.findall(instruction, at.compile(workload(), target=cpu).source("asm"))) >= 8


@pytest.mark.parametrize("cpu", ["avx2", "x86-64"])
def test_code_for_an_older_cpu_runs_where_the_host_has_its_features(cpu):
    if not at.Target(cpu).runs_here:
        pytest.skip(f"this machine cannot run {cpu}")
    compiled = at.compile(at.ops.matmul.workload(A, B), target=cpu)
    assert "zmm" not in compiled.source("asm")
    np.testing.assert_array_equal(compiled(A, B), A @ B)


def test_code_for_another_architecture_is_shown_but_not_run():
    foreign = "neon" if at.Target().is_x86 else "avx2"
    with pytest.raises(at.Error, match="cannot run on this machine"):
        at.compile(at.ops.matmul.workload(A, B), target=foreign)(A, B)


@pytest.mark.parametrize(("cpu", "instruction"), [("znver4", "vpopcntd"), ("neon", r"cnt\s+v")])
def test_popcount_uses_the_cpus_instruction(cpu, instruction):
    workload = at.ops.popcount.workload(np.ones((8, 64), "int32"))
    assert re.search(instruction, at.compile(workload, target=cpu).source("asm"))


@pytest.mark.parametrize(
    ("cpu", "dtype", "instruction"),
    [("cascadelake", "uint8", "vpdpbusd"), ("neoverse-n1", "int8", "sdot")],
)
def test_a_product_of_bytes_uses_the_dot_product_instruction(cpu, dtype, instruction):
    workload = at.ops.matmul.workload(
        A.astype("int8").astype(dtype), B.astype("int8"), out_dtype="int32"
    )
    assert instruction in at.compile(workload, target=cpu).source("asm")
    assert instruction not in at.compile(workload, target=cpu, config={"tensorize": False}).source(
        "asm"
    )


def test_an_unknown_cpu_is_refused_before_llvm_sees_it():
    with pytest.raises(ValueError, match="Did you mean haswell"):
        at.Target("haswel")


@pytest.mark.parametrize("threads", [0, -1, 1.5, 10**6])
def test_a_thread_count_must_make_sense(threads):
    with pytest.raises(ValueError, match="threads must be"):
        at.Target(threads=threads)
