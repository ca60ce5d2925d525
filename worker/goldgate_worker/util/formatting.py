"""Format counts, lists and tables for messages."""

from collections.abc import Iterator, Sequence

lazy from rich.cells import cell_len


def format_count(count: float, noun: str, plural: str | None = None) -> str:
    """Format `count` with the singular or plural of `noun`, as in "1 case" and "1,200 cases"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_truncated_list(names: list[str], max_items: int = 5) -> str:
    """Join the first `max_items` names and count the rest, as in "a, b and 3 more"."""
    return ", ".join(names[:max_items]) + (f" and {len(names) - max_items:,} more" if len(names) > max_items else "")


def align_columns(rows: Sequence[Sequence[str]], left_aligned_count: int) -> Iterator[str]:
    """Yield a line for each row. The columns after the first `left_aligned_count` are right-aligned."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        paddings = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = enumerate(zip(row, paddings, strict=True))
        yield "  ".join(
            cell + pad if index < left_aligned_count else pad + cell for index, (cell, pad) in cells
        ).rstrip()
