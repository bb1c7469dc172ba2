"""Building a C program around exported kernels, and running it here or under an emulator."""

import copy
import platform
import random
import subprocess
import warnings

import numpy as np
from numpy.lib.stride_tricks import as_strided

import autotune as at
from autotune.compiler.export.header import c_type
from autotune.compiler.export.interface import Role, interface_of
from autotune.compiler.frontend.values import leaves
from tests.agree import assert_same
from tests.fuzzing.harness import KINDS, copies, define, outcome
from tests.programs import require

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
# An array that ends where an inaccessible page begins, filled from a file and saved to it.
_PRELUDE = """
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
static char *load(const char *name, size_t size) {
    size_t room = (size + 65535) / 65536 * 65536;
    char *start = mmap(0, room + 65536, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(start, room, PROT_READ | PROT_WRITE);
    if (fread(start + room - size, 1, size, fopen(name, "rb")) != size) abort();
    return start + room - size;
}
static void save(const char *name, const char *data, size_t size) {
    fwrite(data, 1, size, fopen(name, "wb"));
}
"""


def tools(target, cpu=None):
    """The C compiler for a target, and what to put before a program to run it."""
    architecture = at.Target(target).triple.partition("-")[0]
    if architecture == platform.machine():
        compiler = require("cc", "gcc")
    else:
        package = f"gcc-{architecture.replace('_', '-')}-linux-gnu"
        compiler = require(f"{architecture}-linux-gnu-gcc", package)
    if at.Target(target).runs_here and not cpu:
        return compiler, []
    emulator = require(f"qemu-{architecture}", "qemu-user")
    return compiler, [emulator, "-cpu", cpu or "max", "-L", f"/usr/{architecture}-linux-gnu"]


def run(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, (done.returncode, done.stdout, done.stderr)
    return done.stdout


def run_c(folder, source, *exports, target="host", cpu=None):
    """Links with the C library alone: not even the compiler's own support library."""
    compiler, emulator = tools(target, cpu)
    includes = "".join(f'#include "{each.header.name}"\n' for each in exports)
    (folder / "main.c").write_text(f"#define _DEFAULT_SOURCE\n{includes}{source}")
    files = [str(each.path) for each in exports]
    libraries = ["-nodefaultlibs", "-lc", "-lm", "-pthread", f"-Wl,-rpath,{folder}"]
    run([compiler, "-std=c99", *STRICT, "main.c", *files, "-o", "main", *libraries], folder)
    return run([*emulator, "./main"], folder)


def call_from_c(folder, workload, file="kernel.o", target="host", cpu=None, config=None):
    """The status's text, and what each written array holds afterwards."""
    tools(target, cpu)
    exported = at.export(workload, folder / file, target=target, config=config)
    parameters = interface_of(workload.traced, [*workload.args, *workload.kwargs.values()])
    before, operands, after, views = [], [], [], {}
    for n, each in enumerate(parameters.parameters):
        dtype, (low, high) = each.buffer.dtype, each.buffer.span
        memory = np.full((high - low) * dtype.size, 0x5B, np.uint8).view(dtype.numpy)
        steps = [step * dtype.size for step in each.layout.strides]
        view = as_strided(memory[-low:], each.layout.shape, steps)
        if each.role is not Role.RESULT:
            view[...] = workload.traced.samples[each.buffer]
        memory.tofile(folder / f"{n}.bin")
        before.append(f'char *p{n} = load("{n}.bin", {memory.nbytes});')
        operands.append("*" * (each.role is Role.VALUE) + f"(({c_type(dtype)} *)p{n} + {-low})")
        after.append(f'save("{n}.bin", p{n}, {memory.nbytes});')
        views[each] = memory, view
    call = f"puts({exported.function}_error({exported.function}({', '.join(operands)})));"
    source = "\n".join([_PRELUDE, "int main(void) {", *before, call, *after, "}\n"])
    status = run_c(folder, source, exported, target=target, cpu=cpu).strip()
    for n, (memory, _) in enumerate(views.values()):
        memory[...] = np.fromfile(folder / f"{n}.bin", memory.dtype)
    return status, {each: view for each, (_, view) in views.items()}


def agree_in_c(folder, kernel, *args, reference=None, tolerance=0.0, seed=None, **options):
    """The C program leaves what NumPy gives in the results, and in the arguments."""
    kernel = kernel if isinstance(kernel, at.Kernel) else at.jit(kernel)
    workload, own = kernel.workload(*args), copy.deepcopy(args)
    if seed is not None:
        options["config"] = at.space(workload, target=options.get("target")).sample(seed)
    status, arrays = call_from_c(folder, workload, **options)
    assert status == "no error"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        returned = leaves((reference or kernel.function)(*own))
    new = [leaf for leaf in returned if leaf is not None and not any(leaf is arg for arg in own)]
    results = [view for each, view in arrays.items() if each.role is Role.RESULT]
    assert_same(results, [np.asarray(leaf) for leaf in new], tolerance)
    for each, view in arrays.items():
        for given, changed in zip(args, own):
            if each.role is not Role.RESULT and workload.traced.samples[each.buffer] is given:
                assert_same(view, changed, tolerance)


def fuzz_in_c(folder, kind, seed, target):
    """A random program under a random config, or under the default for every third seed."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        program = KINDS[kind](random.Random(f"{kind} {seed}"))
        function, args = define(program.source), copies(program.args.values())

        def copying(*args):
            found = function(*args)
            return [np.asarray(v).copy() for v in (found if isinstance(found, tuple) else [found])]

        if outcome(function, args) is IndexError:
            status, _ = call_from_c(folder, at.jit(function).workload(*args), target=target)
            assert status.startswith("IndexError")
        else:
            agree_in_c(folder, copying, *args, target=target, seed=seed if seed % 3 else None)
