"""The design of an experiment: a race that selects a winner, and a confirmation that measures it without bias.

The race is best-arm identification with a fixed budget, in the manner of successive halving. All variants review the
cases in one order, so that their scores are paired. Each round goes to the leader and its closest rivals, and fewer
rivals take part as the budget is spent. No decision is irreversible: a rival returns if the leader falls back.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

import numpy as np

from goldgate.experiments.tournament.results import Outcome
from goldgate.experiments.tournament.scores import (
    FloatArray,
    IntArray,
    ScoreTable,
    compute_critical_z_score,
    find_worse_variants,
)

FIRST_CONFIRMATION_TRIAL = 10_000
"""No gate, baseline or race uses a trial number this high, so the cache cannot return one of their answers."""

MAX_TRIALS_PER_CASE = 10
MIN_STEP = 20
"""The fewest trials that a variant gets in a round, unless there are fewer cases."""

_MIN_CONFIRMATION_TRIALS = 30
_MAX_CONFIRMATION_TRIALS_PER_CASE = 3
_HOLDOUT_FINALIST_COUNT = 3
_ELIMINATION_ALPHA_WEIGHT = 0.2
"""The fraction of alpha at which a rival gets no more trials. It is low, because every round tests it again."""
_MAX_ESTIMATED_DEFICIT = 0.03
"""Without a margin, a tied variant whose estimate is further behind the winner's does not count as no worse."""


class TrialBatch(NamedTuple):
    """The case index and the trial number of each trial."""

    cases: IntArray
    numbers: IntArray


type ReviewFunction = Callable[[Mapping[int, TrialBatch]], Mapping[int, FloatArray]]
"""Executes one round. It returns, by variant, a row of tp, fp and fn for each trial, which is NaN after an error."""


@dataclass(frozen=True, slots=True)
class Design:
    """The size of an experiment. The selection's cases come first, in their order of review, and then the holdout."""

    variant_count: int
    selection_case_count: int
    holdout_case_count: int = 0
    requested_max_reviews: int | None = None
    alpha: float = 0.05
    beta: float = 1
    reference: int | None = None
    """A variant that reviews every case however it scores, because each tenant's results are compared with it."""

    @property
    def case_count(self) -> int:
        return self.selection_case_count + self.holdout_case_count

    @property
    def max_reviews(self) -> int:
        """By default, half of three trials per variant and case. Fewer than eight variants need more than that."""
        default = int(max(1.5 * self.variant_count, self.variant_count + 4) * self.case_count)
        return self.requested_max_reviews or max(default, self.min_reviews)

    @property
    def min_reviews(self) -> int:
        """The reviews of the first round, of two finalists and the reference on every case, and of the confirmation."""
        finalist_count = min(2 + (self.reference is not None), self.variant_count)
        first_round_count = (self.variant_count - finalist_count) * self.compute_step(0)
        return first_round_count + finalist_count * self.selection_case_count + self.max_confirmation_reviews

    @property
    def max_confirmation_reviews(self) -> int:
        finalist_count = min(_HOLDOUT_FINALIST_COUNT, self.variant_count) if self.holdout_case_count else 1
        return finalist_count * len(self.build_confirmation_batch().cases)

    def compute_step(self, depth: int) -> int:
        """Return the number of trials in the next round of a variant that has had `depth`."""
        return min(max(MIN_STEP, min(depth // 2, self.selection_case_count // 4)), self.selection_case_count)

    def get_max_depth(self, has_variance: bool) -> int:
        """Return the most trials that a variant can get. If its first repeats all agree, more would add nothing."""
        case_count = self.selection_case_count
        return MAX_TRIALS_PER_CASE * case_count if has_variance else case_count + self.compute_step(0)

    def build_confirmation_batch(self) -> TrialBatch:
        """Return one finalist's trials: on the holdout if there is one, and otherwise on the selection's cases."""
        cases = np.arange(self.selection_case_count if self.holdout_case_count else 0, self.case_count)
        trial_count = min(ceil(_MIN_CONFIRMATION_TRIALS / len(cases)), _MAX_CONFIRMATION_TRIALS_PER_CASE)
        numbers = FIRST_CONFIRMATION_TRIAL + np.arange(trial_count)
        return TrialBatch(np.tile(cases, trial_count), numbers.repeat(len(cases)))


@dataclass(slots=True)
class RaceResult:
    selection: ScoreTable
    confirmation: ScoreTable
    winner: int = 0
    """The selected variant. If the outcome is `incomplete`, it is only the leader."""
    outcome: Outcome = "incomplete"
    worse: set[int] = field(default_factory=set)
    """The variants that are significantly worse than the winner."""
    contradicting: set[int] = field(default_factory=set)
    """The finalists that are significantly better than the winner on the holdout."""
    errored: set[int] = field(default_factory=set)
    round_count: int = 0

    @property
    def combined(self) -> ScoreTable:
        return self.selection.combine(self.confirmation)


def run_race(design: Design, review: ReviewFunction) -> RaceResult:
    """Select a winner and confirm it, in at most `design.max_reviews` trials.

    A variant with an errored trial gets no more trials, and makes the outcome `incomplete`.
    """
    selection, confirmation = (ScoreTable(design.variant_count, design.case_count, design.beta) for _ in range(2))
    result = RaceResult(selection, confirmation)
    depths = [0] * design.variant_count
    steps = dict.fromkeys(range(design.variant_count), design.compute_step(0))
    while steps:
        batches = {}
        for variant, step in steps.items():
            numbers, cases = np.divmod(depths[variant] + np.arange(step), design.selection_case_count)
            batches[variant] = TrialBatch(cases, numbers)
            depths[variant] += step
        _run_round(review, batches, result.selection, result)
        steps = _plan_round(design, result.selection, depths, result.errored)

    z_scores = result.selection.compute_z_scores()
    variants = _list_remaining_variants(design, result.errored) or list(range(design.variant_count))
    min_depth = min(max(depths[variant] for variant in variants), design.selection_case_count)
    result.winner = find_leader(z_scores, [variant for variant in variants if depths[variant] >= min_depth])
    finalists = [result.winner]
    if design.holdout_case_count and not result.errored:
        runner_up = _sort_rivals(z_scores, result.winner, variants)[0]
        finalists = list({result.winner, runner_up, runner_up if design.reference is None else design.reference})
    if not result.errored:
        _run_round(review, dict.fromkeys(finalists, design.build_confirmation_batch()), result.confirmation, result)
    _decide_outcome(design, result, finalists)
    return result


def list_no_worse_variants(result: RaceResult, margin: float | None) -> list[int]:
    """Return the winner and the variants that are no worse, or nothing if the outcome has no winner.

    With `margin`, the confidence interval must rule out a deficit of that size (non-inferiority). Without it, the
    variant must be tied with the winner even before the correction for multiple comparisons, and close to it.
    """
    if result.outcome not in ("winner", "tie"):
        return []
    table, variants = result.combined, [result.winner]
    for variant in range(len(table.totals)):
        if variant != result.winner and (difference := table.estimate_difference(variant, result.winner)):
            lower, upper = difference.interval
            is_close = variant not in result.worse and upper >= 0 and difference.value >= -_MAX_ESTIMATED_DEFICIT
            if lower > -margin if margin else is_close:
                variants.append(variant)
    return variants


def _run_round(
    review: ReviewFunction, batches: Mapping[int, TrialBatch], table: ScoreTable, result: RaceResult
) -> None:
    result.round_count += 1
    for variant, counts in review(batches).items():
        is_scored = ~np.isnan(counts[:, 0])
        table.add_trials(variant, batches[variant].cases[is_scored], counts[is_scored])
        if not is_scored.all():
            result.errored.add(variant)


def _plan_round(design: Design, table: ScoreTable, depths: list[int], errored: set[int]) -> dict[int, int]:
    """Return the number of trials that each variant gets next, or nothing if the selection is over.

    `depths` is the number of trials that each variant has had.
    """
    if len(variants := _list_remaining_variants(design, errored)) < 2:
        return {}
    z_scores = table.compute_z_scores()
    leader = find_leader(z_scores, variants)
    elimination_z_score = compute_critical_z_score(design.variant_count, design.alpha * _ELIMINATION_ALPHA_WEIGHT)
    rivals = [
        rival for rival in _sort_rivals(z_scores, leader, variants) if z_scores[leader, rival] < elimination_z_score
    ]
    selection_budget = design.max_reviews - design.max_confirmation_reviews
    available_count = selection_budget - sum(depths)
    rival_count = max(round((design.variant_count - 1) * available_count / selection_budget), 1)
    remaining_counts = [
        design.get_max_depth(varies) - depth for varies, depth in zip(table.has_variance, depths, strict=True)
    ]
    participants = [leader] * bool(rivals) + [rival for rival in rivals if remaining_counts[rival]][:rival_count]

    reserved_counts = _reserve_missing_cases(design, z_scores, depths, variants, available_count)
    free_count = available_count - sum(reserved_counts.values())
    steps = {}
    for variant in participants:
        reserved_count = reserved_counts.get(variant, 0)
        step = min(design.compute_step(depths[variant]), remaining_counts[variant], free_count + reserved_count)
        if step > 0:
            steps[variant] = step
            free_count -= max(step - reserved_count, 0)
    return steps or reserved_counts


def _reserve_missing_cases(
    design: Design, z_scores: FloatArray, depths: list[int], variants: list[int], available_count: int
) -> dict[int, int]:
    """Return the number of unreviewed cases of the reference, and of the best variant for which the budget has room.

    Those trials are set aside, so that the winner and the reference end with every case reviewed.
    """
    missing_counts = {variant: max(design.selection_case_count - depths[variant], 0) for variant in variants}
    reserved = {variant for variant in variants if variant == design.reference}
    if affordable := [
        variant for variant in variants if sum(map(missing_counts.__getitem__, reserved | {variant})) <= available_count
    ]:
        reserved.add(find_leader(z_scores, affordable))
    return {variant: missing_counts[variant] for variant in sorted(reserved) if missing_counts[variant]}


def _list_remaining_variants(design: Design, errored: set[int]) -> list[int]:
    return [variant for variant in range(design.variant_count) if variant not in errored]


def find_leader(z_scores: FloatArray, variants: list[int]) -> int:
    """Return the variant whose least favorable comparison is best (the minimax Condorcet rule), or the first such."""
    return max(
        variants,
        key=lambda variant: min(
            (round(z_scores[variant, other], 9) for other in variants if other != variant), default=0
        ),
    )


def _sort_rivals(z_scores: FloatArray, leader: int, variants: list[int]) -> list[int]:
    """Return the other variants, starting with the one that is most likely to be better than `leader`."""
    return sorted((variant for variant in variants if variant != leader), key=lambda rival: z_scores[leader, rival])


def _decide_outcome(design: Design, result: RaceResult, finalists: list[int]) -> None:
    winner = result.winner
    z_scores = result.combined.compute_z_scores()
    if winner not in result.errored:
        result.worse = find_worse_variants(z_scores, winner, design.alpha) - result.errored
    holdout_z_scores = result.confirmation.compute_z_scores()[:, winner]
    # A lead that the holdout reverses is not confirmed, however large it was in the selection.
    result.worse -= {finalist for finalist in finalists if holdout_z_scores[finalist] > 0}
    critical_z_score = compute_critical_z_score(max(len(finalists), 2), design.alpha)
    result.contradicting = {finalist for finalist in finalists if holdout_z_scores[finalist] > critical_z_score}
    if result.errored:
        result.outcome = "incomplete"
    elif result.contradicting:
        result.outcome = "contradicted"
    else:
        result.outcome = "winner" if len(result.worse) == design.variant_count - 1 else "tie"
