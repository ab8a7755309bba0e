"""The corpus audit: class counts, a histogram of lengths, and data quality notes."""

import numpy as np

from ...datasets.audit import MULTI_LABEL_WARNING
from ...datasets.corpus import Corpus
from ..kit import theme
from ..kit.class_names import truncate_class_names
from ..kit.picture import Picture
from ..kit.report import MARGIN, Note, draw_header, draw_notes, draw_paragraph, format_excerpt
from ..kit.svg import Canvas
from ..kit.typography import format_count, measure_text_width

PANEL_WIDTH, ROW_HEIGHT, MAX_BARS = 404, 24, 40
LARGEST_CLASS_COUNT, SMALLEST_CLASS_COUNT = 6, 3  # drawn when there are too many classes


def draw_corpus(corpus: Corpus) -> Picture:
    audit, canvas = corpus.audit, Canvas()
    counts = len(corpus), len(corpus.classes), audit.words
    size = ", ".join(map(format_count, counts, ("example", "class", "distinct token")))
    draw_header(canvas, corpus.name, size)
    lines, y = [f"{corpus.name}: {size}"], 50.0
    if len(corpus):
        classes = _list_class_counts(corpus)
        height = max(ROW_HEIGHT * len(classes), 100)
        _draw_class_counts(canvas.group(MARGIN, 74), corpus, classes, height)
        _draw_length_histogram(
            canvas.group(theme.WIDTH - MARGIN - PANEL_WIDTH, 74), audit.lengths, height
        )
        lines += [f"  {name}: {count:,} ({count / len(corpus):.0%})" for name, count in classes]
        lines.append(f"Tokens per text: {_format_length_range(audit.lengths)}")
        y = 74 + height + 24

    if corpus.origin:  # a user's table; the published corpora are not ours to quote
        canvas.text(MARGIN, y + 18, "The first rows, as they were read", 13, bold=True)
        names = dict(
            zip(corpus.classes, truncate_class_names(corpus.classes, 190, 12), strict=True)
        )
        left, y = MARGIN + 14 + max(measure_text_width(name, 12) for name in names.values()), y + 20
        for text, label in zip(corpus.texts[:3], corpus.labels, strict=False):
            preview, y = format_excerpt(text, theme.WIDTH - MARGIN - left), y + 19
            canvas.text(MARGIN, y, names[label], 12, fill=theme.MUTED)
            canvas.text(left, y, preview)
            lines.append(f"Read “{preview}” as {names[label]}")
        y += 8

    notes = _list_notes(corpus)
    lines += map(str, notes)
    y = draw_notes(canvas, y, notes) + 10
    credits = {"Read as": corpus.origin, "Source": corpus.citation, "Terms": corpus.terms}
    for heading, value in credits.items():
        if value:
            lines.append(f"{heading}: {value}")
            y = draw_paragraph(canvas, MARGIN, y, lines[-1], 12, theme.MUTED)
    return canvas.to_picture(theme.WIDTH, y + 18, "\n".join(lines))


def _list_class_counts(corpus: Corpus) -> list[tuple[str, int]]:
    """Return (name, count) per class. With many classes, the mid-sized ones are summed."""
    rows = list(zip(truncate_class_names(corpus.classes, 190), corpus.counts.tolist(), strict=True))
    if len(rows) <= LARGEST_CLASS_COUNT + SMALLEST_CLASS_COUNT + 1:
        return rows
    rows.sort(key=lambda row: -row[1])
    rest = rows[LARGEST_CLASS_COUNT:-SMALLEST_CLASS_COUNT]
    others = (f"({len(rest):,} other classes)", sum(count for _, count in rest))
    return [*rows[:LARGEST_CLASS_COUNT], others, *rows[-SMALLEST_CLASS_COUNT:]]


def _draw_class_counts(
    canvas: Canvas, corpus: Corpus, rows: list[tuple[str, int]], height: float
) -> None:
    canvas.text(0, 0, "Examples in each class", 13, bold=True)
    left = max(measure_text_width(name) for name, _ in rows) + 8
    max_width = PANEL_WIDTH - left - measure_text_width(f"{len(corpus):,} (50%)", 12)
    step = min(height / len(rows), 38)
    summed_index = LARGEST_CLASS_COUNT if len(rows) < len(corpus.classes) else None
    largest = max(count for index, (_, count) in enumerate(rows) if index != summed_index)
    for index, (name, count) in enumerate(rows):
        y = 12 + index * step
        width = 0 if index == summed_index else max(max_width * count / largest, 1)
        fill = theme.MUTED if index == summed_index else None
        canvas.text(left - 8, y + step / 2 + 2, name, anchor="end", fill=fill)
        canvas.rect(
            left, y, width, step - 6, rx=2, fill=theme.tint_color(theme.AXIS_COLORS["C"], 0.7)
        )
        label = f"{count:,} ({count / len(corpus):.0%})"
        canvas.text(left + width + 6, y + step / 2 + 2, label, 12, fill=theme.MUTED)


def _draw_length_histogram(canvas: Canvas, lengths: np.ndarray, height: float) -> None:
    canvas.text(0, 0, "Tokens per text", 13, bold=True)
    canvas.text(PANEL_WIDTH, 0, _format_length_range(lengths), 12, anchor="end", fill=theme.MUTED)
    # Outliers go in the last bin, so that they do not compress the others.
    max_length = int(min(lengths.max(), max(1.25 * np.quantile(lengths, 0.98), 10)))
    bin_size = max_length // MAX_BARS + 1
    bars = np.bincount(np.minimum(lengths, max_length) // bin_size, minlength=10)
    step = PANEL_WIDTH / len(bars)
    for index, count in enumerate(bars.tolist()):
        bar_height = max((height - 14) * count / bars.max(), min(count, 1))
        fill = theme.tint_color(theme.AXIS_COLORS["L"], 0.7)
        canvas.rect(index * step + 0.5, height - bar_height, step - 1, bar_height, fill=fill)
        is_last = index == len(bars) - 1
        if is_last or (index % 5 == 0 and (len(bars) - 1 - index) * step > 34):
            suffix = "+" if is_last and lengths.max() >= len(bars) * bin_size else ""
            tick = f"{index * bin_size:,}{suffix}"
            canvas.text((index + 0.5 / bin_size) * step, height + 15, tick, 11, anchor="middle")
    canvas.line(0, height, PANEL_WIDTH, height)


def _format_length_range(lengths: np.ndarray) -> str:
    return f"median {int(np.median(lengths)):,}, from {lengths.min():,} to {lengths.max():,}"


def _list_notes(corpus: Corpus) -> list[Note]:
    audit, warnings, passed = corpus.audit, list(corpus.notes), []
    names = dict(zip(corpus.classes, truncate_class_names(corpus.classes, 300), strict=True))
    if audit.has_one_class:
        warnings.append("There is only one class, so nothing can be learned. Check the labels.")
    if audit.imbalance:
        large, small = (
            f"“{names[corpus.classes[c]]}” has {corpus.counts[c]:,}" for c in audit.imbalance
        )
        warnings.append(f"Class imbalance: {large} examples and {small}.")
    if audit.compounds:
        warnings.append(
            f"Some labels join others, as “{names[audit.compounds[0]]}”. {MULTI_LABEL_WARNING}"
        )
    if audit.empty:
        warnings.append(f"Rows with no tokens, which are kept: {audit.empty:,}.")
    elif not corpus.notes:
        passed.append("No empty rows.")
    if audit.repeats:
        rule = "The copies of a text stay on one side of every split."
        if corpus.benchmark:
            rule = "As in the papers, a split may separate the copies."
        warnings.append(f"Rows that repeat an earlier text: {audit.repeats:,}. {rule}")
    else:
        passed.append("No repeated texts.")
    if audit.conflicts:
        rows = audit.conflicts[0]
        labels = " and ".join(f"“{names[corpus.labels[row]]}”" for row in rows[:3])
        example = (
            "" if corpus.benchmark else f" “{format_excerpt(corpus.texts[rows[0]])}” is {labels}."
        )
        warnings.append(f"Texts with conflicting labels: {len(audit.conflicts):,}.{example}")
    else:
        passed.append("No conflicting labels.")
    return [*map(Note, warnings), *([Note(" ".join(passed), is_warning=False)] if passed else [])]
