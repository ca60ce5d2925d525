"""Measure the time and memory of a subprocess, and print a result next to its target."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Measurement(NamedTuple):
    seconds: float
    cpu_s: float
    peak_mb: float
    output: str


def measure_process(
    command: list, cwd: Path, exit_codes: tuple[int, ...] = (0,), env: dict[str, str] | None = None
) -> Measurement:
    """Run `command`, assert that its exit code is in `exit_codes`, and return its resource usage and output."""
    with tempfile.TemporaryFile() as log_file:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            [*map(str, command)], cwd=cwd, env=os.environ | (env or {}), stdout=log_file, stderr=log_file
        )
        _, wait_status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        log_file.seek(0)
        output = log_file.read().decode(errors="replace")
    assert process.returncode in exit_codes, f"{command} exited {process.returncode}\n{output[-3000:]}"
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Measurement(seconds, usage.ru_utime + usage.ru_stime, peak_mb, output)


def measure_medians(round_counts: dict[str, int], measure: Callable[[str], Measurement]) -> dict[str, Measurement]:
    """Measure each name `round_counts[name]` times, and return its median.

    The names are interleaved, so that temporary machine load affects them equally.
    """
    results: dict[str, list[Measurement]] = {name: [] for name in round_counts}
    for round_index in range(max(round_counts.values())):
        for name in results:
            if round_index < round_counts[name]:
                results[name].append(measure(name))
    return {name: statistics.median_low(measurements) for name, measurements in results.items()}


def print_comparison(title: str, measurements: dict[str, Measurement], targets: dict[str, float]) -> None:
    """Print each measurement, and its time as a multiple of the first one's. `targets` has the minimum multiples."""
    print(f"\n{title}")
    reference = next(iter(measurements.values()))
    for name, measurement in measurements.items():
        ratio, target = measurement.seconds / reference.seconds, targets.get(name)
        label = f"  {name}: {measurement.seconds:.2f} s, {measurement.cpu_s:.2f} CPU s, {measurement.peak_mb:.0f} MB"
        print_result(label, f"{ratio:.2f}x", f"{target}x or more" if target else "", ratio >= (target or 0))


def print_result(label: str, value: str, target: str = "", is_met: bool = True) -> None:
    print(f"{label:<58}{value:>12}   {target}{'' if is_met else '   MISSED'}".rstrip(), flush=True)
