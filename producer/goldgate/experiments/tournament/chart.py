"""The geometry of a scatter plot of the variants' scores, in the coordinates of its SVG."""

from collections.abc import Callable, Sequence
from math import ceil, floor, hypot, log10
from typing import NamedTuple

from goldgate.experiments.tournament.results import VariantResult

LEFT, RIGHT, TOP, BOTTOM = 52, 530, 16, 296
MARKER_RADIUS = 10

_MAX_TICK_INTERVALS = 5
_MIN_LOG_SCALE_RATIO = 30


class Tick(NamedTuple):
    position: float
    label: str


class Point(NamedTuple):
    number: int
    """The variant's row in the table, from 1."""
    variant: VariantResult
    x: float
    y: float
    interval: tuple[float, float]
    marker_x: float
    """Differs from `x` if the numbered marker would cover another."""


class Chart(NamedTuple):
    title: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    points: list[Point]
    is_logarithmic: bool


def build_chart(
    title: str, variants: Sequence[VariantResult], values: Sequence[float | None], label_format: str
) -> Chart | None:
    """Plot each variant's score in the selection against its entry of `values`. Return None if none has both."""
    entries = [
        (number, variant, variant.selection, value)
        for number, (variant, value) in enumerate(zip(variants, values, strict=True), 1)
        if variant.selection and value is not None
    ]
    if not entries:
        return None
    min_value, max_value = min(entry[3] for entry in entries), max(entry[3] for entry in entries)
    is_logarithmic = min_value > 0 and max_value / min_value >= _MIN_LOG_SCALE_RATIO
    if is_logarithmic:
        x_values = [10.0**power for power in range(floor(log10(min_value)), ceil(log10(max_value)) + 1)]
    else:
        x_values = _compute_tick_values(0, max_value * 1.05 or 1)
    bounds = [bound for entry in entries for bound in entry[2].interval]
    y_values = _compute_tick_values(min(bounds), max(bounds))
    scale_x = _build_scale(x_values, LEFT, RIGHT, log10 if is_logarithmic else float)
    scale_y = _build_scale(y_values, BOTTOM, TOP, float)
    points: list[Point] = []
    for number, variant, score, value in entries:
        x, y, (lower, upper) = scale_x(value), scale_y(score.value), map(scale_y, score.interval)
        points.append(Point(number, variant, x, y, (lower, upper), _find_marker_position(x, y, points)))
    return Chart(
        title,
        [Tick(scale_x(value), label_format.format(f"{value:,.9f}".rstrip("0").rstrip("."))) for value in x_values],
        [Tick(scale_y(value), f"{value * 100:g}%") for value in y_values],
        points,
        is_logarithmic,
    )


def _compute_tick_values(low: float, high: float) -> list[float]:
    """Return multiples of 1, 2 or 5 times a power of ten that enclose the range."""
    min_step = (high - low) / _MAX_TICK_INTERVALS
    power = 10.0 ** floor(log10(min_step))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= min_step * (1 - 1e-9))
    return [round(index * step, 12) for index in range(floor(low / step + 1e-9), ceil(high / step - 1e-9) + 1)]


def _build_scale(
    tick_values: list[float], start: float, end: float, transform: Callable[[float], float]
) -> Callable[[float], float]:
    low, high = transform(tick_values[0]), transform(tick_values[-1])
    return lambda value: round(start + (end - start) * (transform(value) - low) / (high - low), 1)


def _find_marker_position(x: float, y: float, points: list[Point]) -> float:
    """Return the position nearest to `x`, within the plot, at which a marker at height `y` covers no other."""
    spacing = 2 * MARKER_RADIUS + 1
    positions = (x + sign * offset for offset in range(0, RIGHT - LEFT, spacing) for sign in (1, -1))
    free_positions = (
        position
        for position in positions
        if LEFT <= position <= RIGHT
        and all(hypot(position - point.marker_x, y - point.y) >= 2 * MARKER_RADIUS for point in points)
    )
    return round(next(free_positions, x), 1)
