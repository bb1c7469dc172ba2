"""Time each operator from a C program, beside the JIT's call from Python. Prints Markdown.

python scripts/benchmark_export.py matmul softmax
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import autotune as at
from autotune.cli.arguments import parse_workload
from autotune.cli.catalogue import CATALOGUE
from autotune.compiler.export.header import c_type
from autotune.compiler.export.interface import Role, interface_of
from autotune.compiler.export.linker import c_compiler

# Each array lies as far past a cache line as it does in Python. For each number that it reads,
# the program makes that many calls and prints the seconds that one took.
PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "kernel.h"
static void *array(const char *name, size_t size, size_t past) {{
    char *start = (char *)aligned_alloc(64, size / 64 * 64 + 128) + past;
    if (name && fread(start, 1, size, fopen(name, "rb")) != size) abort();
    return start;
}}
static double now(void) {{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}}
int main(void) {{
    {arrays}
    for (int calls; scanf("%d", &calls) == 1; fflush(stdout)) {{
        double start = now();
        for (int call = 0; call < calls; call++)
            if (kernel({operands})) abort();
        printf("%g\\n", (now() - start) / calls);
    }}
}}
"""
# Long enough for the other side's idle threads to have gone to sleep.
PAUSE, READING = 0.003, 0.015


def build(workload, folder):
    exported = at.export(workload, folder / "kernel.o")
    interface = interface_of(workload.traced, [*workload.args, *workload.kwargs.values()])
    arrays, operands = [], []
    for n, each in enumerate(interface.parameters):
        file, past = "0", 0
        if each.role is not Role.RESULT:
            sample = workload.traced.samples[each.buffer]
            sample.tofile(folder / f"{n}.bin")
            file, past = f'"{n}.bin"', sample.ctypes.data % 64
        element = c_type(each.buffer.dtype)
        arrays.append(f"{element} *p{n} = array({file}, {each.buffer.nbytes}, {past});")
        operands.append("*" * (each.role is Role.VALUE) + f"p{n}")
    source = PROGRAM.format(arrays="\n".join(arrays), operands=", ".join(operands))
    (folder / "main.c").write_text(source)
    command = [*c_compiler(at.Target()), "-O2", "main.c", exported.path, "-lm", "-pthread"]
    subprocess.run(command, cwd=folder, check=True)


def race(workload, folder, rounds):
    """The median seconds a call from C, and from Python."""
    compiled = at.compile(workload)

    def from_python(calls):
        start = time.perf_counter()
        for _ in range(calls):
            compiled(*workload.args, **workload.kwargs)
        return (time.perf_counter() - start) / calls

    def from_c(calls):
        print(calls, file=program.stdin, flush=True)
        return float(program.stdout.readline())

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen("./a.out", cwd=folder, text=True, **pipes) as program:
        readings = {from_c: [], from_python: []}
        calls = max(int(READING / min(from_python(3) for _ in range(3))), 1)
        for _ in range(rounds):
            for run, own in readings.items():
                time.sleep(PAUSE)
                own.append(run(calls))
    return map(median, readings.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=CATALOGUE, help="of operators; default: all")
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()
    print(f"{at.Target()}; microseconds a call, by the applied schedule\n")
    print("| Workload | From C | From Python | Ratio |\n| --- | --- | --- | --- |")
    for name in options.names:
        workload = parse_workload([name, *CATALOGUE[name].arguments.split()])
        with tempfile.TemporaryDirectory() as folder:
            build(workload, Path(folder))
            c, python = race(workload, folder, options.rounds)
        print(f"| {workload} | {c * 1e6:.1f} | {python * 1e6:.1f} | {c / python:.2f} |", flush=True)


if __name__ == "__main__":
    main()
