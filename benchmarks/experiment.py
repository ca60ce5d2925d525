"""Accuracy and cost of `goldgate experiment`: python -m benchmarks.experiment [--experiments N] [--only REVIEWER].

Each experiment goes through `run_race`, the function that makes the command's decisions. The reviewers are simulated,
or resampled from the real trials in repeated-trials/ under $GOLDGATE_PUBLIC_DATA.
"""

import argparse
import os
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.experiment_simulator import SIMULATED_REVIEWERS, RealVariants, VariantPool, draw_simulated_pool
from benchmarks.gate_real_trials import RealTrials
from goldgate.experiments.tournament.racing import Design, RaceResult, list_no_worse_variants, run_race

SEED = 4096
"""The seed of the published results. Tune constants with a different one, given by --seed."""

DESIGN = Design(variant_count=8, selection_case_count=100)
LEAD = 0.1
MIN_SUCCESS_RATE = 0.9
MAX_CALLS = 3 * DESIGN.variant_count * DESIGN.case_count // 2

_REAL_LEAD_RANGE = (0.08, 0.12)

type PoolSampler = Callable[[bool, np.random.Generator], VariantPool]
"""Draws variants: with one that leads if its first argument is true, and otherwise all equal."""


def draw_simulated(reviewer: str, has_lead: bool, random: np.random.Generator) -> VariantPool:
    leads = random.permutation([LEAD * has_lead] + [0] * (DESIGN.variant_count - 1))
    return draw_simulated_pool(reviewer, DESIGN.case_count, leads, random)


def draw_real(variants: RealVariants, has_lead: bool, random: np.random.Generator) -> VariantPool:
    return variants.draw_pool(DESIGN.variant_count, DESIGN.case_count, _REAL_LEAD_RANGE if has_lead else None, random)


def simulate(
    sampler: PoolSampler, has_lead: bool, count: int, random: np.random.Generator
) -> list[tuple[np.ndarray, RaceResult]]:
    """Return the true F1 of the variants and the result, for each of `count` experiments."""
    pools = (sampler(has_lead, random) for _ in range(count))
    return [(pool.true_f1, run_race(DESIGN, pool.review)) for pool in pools]


def report_row(reviewer: str, sampler: PoolSampler, count: int, seed: int) -> None:
    random = np.random.default_rng([seed, zlib.crc32(reviewer.encode())])
    leading, equal = (simulate(sampler, has_lead, count, random) for has_lead in (True, False))
    success_rate = fmean(result.winner == true_f1.argmax() for true_f1, result in leading)
    call_counts = [result.combined.trial_counts.sum() for _, result in leading]
    no_worse_rate = fmean(
        len(set(list_no_worse_variants(result, None)) - {true_f1.argmax()}) / (DESIGN.variant_count - 1)
        for true_f1, result in leading
    )
    selection_bias, confirmation_bias = (
        fmean(getattr(result, stage).estimate_score(result.winner).value - f1[result.winner] for f1, result in equal)
        for stage in ("selection", "confirmation")
    )
    is_met = success_rate >= MIN_SUCCESS_RATE and max(call_counts) <= MAX_CALLS
    cells = (
        reviewer,
        f"{success_rate:.1%}{'' if is_met else ' MISSED'}",
        f"{fmean(call_counts):,.0f}",
        f"{fmean(result.outcome == 'winner' for _, result in leading):.0%}",
        f"{no_worse_rate:.1%}",
        f"{fmean(bool(result.worse) for _, result in equal):.1%}",
        f"{selection_bias * 100:+.1f}",
        f"{confirmation_bias * 100:+.1f}",
    )
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=400, help="experiments per figure")
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--only", choices=(*SIMULATED_REVIEWERS, "real"), action="append", help="all by default")
    options = parser.parse_args()
    samplers: dict[str, PoolSampler] = {name: partial(draw_simulated, name) for name in SIMULATED_REVIEWERS}
    if public_data := os.environ.get("GOLDGATE_PUBLIC_DATA"):
        variants = RealVariants(RealTrials(Path(public_data, "repeated-trials")), DESIGN.case_count)
        samplers = {"real": partial(draw_real, variants)} | samplers
    elif "real" in (options.only or ()):
        parser.error("--only real needs GOLDGATE_PUBLIC_DATA")
    print(f"Target: the best is found in {MIN_SUCCESS_RATE:.0%} of experiments, in at most {MAX_CALLS:,} calls.\n")
    print(
        "| Reviewer | Best found | Mean calls | Sole winner | Worse called no worse | Equals called different"
        " | Bias of selection | Bias of confirmation |\n|---|---|---|---|---|---|---|---|"
    )
    for reviewer in options.only or samplers:
        report_row(reviewer, samplers[reviewer], options.experiments, options.seed)


if __name__ == "__main__":
    main()
