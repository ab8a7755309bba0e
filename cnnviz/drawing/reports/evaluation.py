"""The evaluation report: scores and baselines, the confusion matrix and the worst errors."""

from typing import TYPE_CHECKING

import numpy as np

from ..kit import theme
from ..kit.class_names import truncate_class_names
from ..kit.picture import Picture
from ..kit.report import MARGIN, Note, draw_header, draw_notes, format_excerpt
from ..kit.svg import Canvas
from ..kit.typography import format_count, measure_text_width

if TYPE_CHECKING:
    from ...study.evaluation import Evaluation

CONTENT_WIDTH = theme.WIDTH - 2 * MARGIN
SCORES_WIDTH = 420
MAX_SIDE_BY_SIDE_CLASSES, MAX_TEXT_CLASSES, MAX_DRAWN_CLASSES = 6, 10, 60
MAX_MISTAKES = 5
CONFUSION_TITLE = "Confusion matrix: true class (down), predicted (across)"


def draw_evaluation(result: "Evaluation") -> Picture:
    canvas, (low, high) = Canvas(), result.interval
    title = f"Accuracy {result.accuracy:.1%}"
    examples = format_count(result.confusion.sum(), "example")
    summary = f"on {examples}; 95% confidence interval {low:.1%} to {high:.1%}"
    notes = [_compare_with_baselines(result), *map(Note, result.notes)]
    draw_header(canvas, title, summary)
    top = draw_notes(canvas, 50, notes) + 36

    side_by_side = len(result.classes) <= MAX_SIDE_BY_SIDE_CLASSES
    y = top + _draw_scores(
        canvas.group(MARGIN, top), result, SCORES_WIDTH if side_by_side else CONTENT_WIDTH
    )
    if side_by_side:
        y = max(
            y,
            top
            + _draw_confusion_matrix(canvas.group(MARGIN + CONTENT_WIDTH - 390, top), result, 390),
        )
    else:
        y += 34 + _draw_confusion_matrix(canvas.group(MARGIN, y + 34), result, CONTENT_WIDTH)
    if result.mistakes:
        y += 34 + _draw_mistakes(canvas.group(MARGIN, y + 34), result)
    lines = [f"{title} {summary}", *map(str, notes), "", *_format_text_form(result)]
    return canvas.to_picture(theme.WIDTH, y + 20, "\n".join(lines))


def _compare_with_baselines(result: "Evaluation") -> Note:
    outcome, baseline = result.verdict
    baselines_label = "every baseline" if len(result.baselines) > 1 else "the majority class"
    prefix = f"A baseline wins: “{baseline.name}” has a higher"
    advice = (
        f' Try recipe="{result.suggested_recipe}", or --recipe {result.suggested_recipe}.'
        * bool(result.suggested_recipe)
    )
    messages = {
        "wins": f"The model beats {baselines_label}.",
        "ties": f"“{baseline.name}” does about as well: it is inside the confidence interval.",
        "lower accuracy": f"{prefix} accuracy than the model.{advice}",
        "lower macro-F1": f"{prefix} macro-F1 than the model.{advice}",
    }
    return Note(messages[outcome], is_warning=outcome != "wins")


def _list_scores(result: "Evaluation") -> list[tuple[str, float, float]]:
    return [("Model", result.accuracy, result.macro_f1), *result.baselines]


def _draw_scores(canvas: Canvas, result: "Evaluation", width: float) -> float:
    left, rows = 196, _list_scores(result)
    column_width = (width - left) / 2
    for index, heading in enumerate(("Accuracy", "Macro-F1")):
        canvas.text(left + index * column_width, 0, heading, bold=True)
    for row, (name, accuracy, macro_f1) in enumerate(rows):
        y, is_model = 14 + 32 * row, row == 0
        canvas.text(0, y + 17, name, bold=is_model)
        fill = theme.tint_color(theme.POSITIVE, 0.5) if is_model else theme.BORDER
        scores = ((accuracy, f"{accuracy:.1%}"), (macro_f1, f"{macro_f1:.3f}"))
        for index, (value, label) in enumerate(scores):
            x = left + index * column_width
            canvas.rect(x, y, column_width - 12, 24, rx=2, fill=theme.PANEL)
            canvas.rect(x, y, (column_width - 12) * value, 24, rx=2, fill=fill)
            canvas.text(x + 6, y + 17, label, bold=is_model)
    return 6 + 32 * len(rows)


def _draw_confusion_matrix(canvas: Canvas, result: "Evaluation", width: float) -> float:
    """Draw true classes as rows and predictions as columns, colored by fraction of the row."""
    totals = result.confusion.sum(1)
    class_indices = np.sort(np.argsort(-totals, kind="stable")[:MAX_DRAWN_CLASSES])
    count, is_dense = len(class_indices), len(class_indices) > 16
    size, cell_height = (11, 14) if is_dense else (12, 44 if count <= 3 else 26)
    names = truncate_class_names(
        [result.classes[index] for index in class_indices], width * 0.29, size
    )
    label_width = max(measure_text_width(name, size) for name in [*names, "precision"])
    max_width = width - label_width - 8 - 44
    # Columns are labeled by class name if the names fit, and otherwise by row number.
    numbered = (label_width + 4) * count > max_width
    left = label_width + 8 + 20 * numbered
    cell_width = min((width - left - 44) / count, max(label_width + 12, 72))

    suffix = f", the {count} largest classes" if count < len(totals) else ""
    canvas.text(0, 0, f"{CONFUSION_TITLE}{suffix}", bold=True)
    if is_dense:
        canvas.text(width, 0, "color: fraction of the row", 11, anchor="end", fill=theme.MUTED)
    canvas.text(left + count * cell_width + 44, 22, "recall", 11, anchor="end", fill=theme.MUTED)
    canvas.rect(left, 28, count * cell_width - 1, count * cell_height - 1, fill=theme.PANEL)
    for row, true in enumerate(class_indices):
        y, baseline = 28 + row * cell_height, 28 + (row + 0.5) * cell_height + size * 0.32
        if numbered:
            canvas.text(left - 5, baseline, str(row + 1), size, anchor="end", fill=theme.MUTED)
        canvas.text(label_width, baseline, names[row], size, anchor="end")
        if cell_width > 17 or row == 0 or row % 5 == 4:
            heading = str(row + 1) if numbered else names[row]
            canvas.text(left + (row + 0.5) * cell_width, 22, heading, size, anchor="middle")
        for column, predicted in enumerate(class_indices):
            cell_count, x = result.confusion[true, predicted], left + column * cell_width
            if cell_count:
                shade = 0.15 + 0.85 * cell_count / totals[true]
                fill = theme.get_diverging_color(shade if true == predicted else -shade)
                canvas.rect(x, y, cell_width - 1, cell_height - 1, fill=fill)
            if not is_dense:
                label = f"{cell_count / 1000:.0f}k" if cell_count > 9_999 else str(cell_count)
                text_color = theme.FOREGROUND if cell_count else theme.CONNECTOR
                canvas.text(
                    x + cell_width / 2, baseline, label, size, anchor="middle", fill=text_color
                )
        recall = _format_ratio(result.confusion[true, true], totals[true])
        canvas.text(
            left + count * cell_width + 44, baseline, recall, size, anchor="end", fill=theme.MUTED
        )
    bottom = 28 + count * cell_height
    if is_dense:
        return bottom
    canvas.text(left - 5, bottom + 14, "precision", 11, anchor="end", fill=theme.MUTED)
    for column, index in enumerate(class_indices):
        precision = _format_ratio(result.confusion[index, index], result.confusion[:, index].sum())
        x = left + (column + 0.5) * cell_width
        canvas.text(x, bottom + 14, precision, size, anchor="middle", fill=theme.MUTED)
    return bottom + 16


def _format_ratio(count: int, total: int) -> str:
    return f"{count / total:.0%}" if total else "–"


def _list_mistake_labels(result: "Evaluation", max_width: float) -> list[tuple[str, str]]:
    """Return the truncated (true, predicted) class names of the most confident mistakes."""
    names = dict(zip(result.classes, truncate_class_names(result.classes, max_width), strict=True))
    return [
        (names[mistake.label], names[mistake.predicted])
        for mistake in result.mistakes[:MAX_MISTAKES]
    ]


def _draw_mistakes(canvas: Canvas, result: "Evaluation") -> float:
    worst = result.mistakes[:MAX_MISTAKES]
    labels = _list_mistake_labels(result, 150)
    column_width = max(72, *(measure_text_width(label) + 14 for pair in labels for label in pair))
    left = CONTENT_WIDTH - 66 - 2 * column_width
    canvas.text(0, 0, f"Most confident mistakes ({len(result.mistakes):,} in all)", bold=True)
    for x, heading in ((left, "label"), (left + column_width, "predicted")):
        canvas.text(x, 0, heading, 12, fill=theme.MUTED)
    canvas.text(CONTENT_WIDTH, 0, "probability", 12, anchor="end", fill=theme.MUTED)
    for row, (mistake, (label, predicted)) in enumerate(zip(worst, labels, strict=True)):
        y = 25 + 24 * row
        canvas.line(0, y - 17, CONTENT_WIDTH, y - 17, stroke=theme.tint_color(theme.BORDER, 0.7))
        canvas.text(0, y, format_excerpt(mistake.text, left - 8))
        canvas.text(left, y, label)
        canvas.text(left + column_width, y, predicted, fill=theme.NEGATIVE)
        canvas.text(CONTENT_WIDTH, y, f"{mistake.probability:.1%}", anchor="end")
    return 1 + 24 * len(worst)


def _format_text_form(result: "Evaluation") -> list[str]:
    lines = [f"{'':31}accuracy  macro-F1"]
    lines += [f"{name:31}{accuracy:8.1%}{f1:10.3f}" for name, accuracy, f1 in _list_scores(result)]
    names = truncate_class_names(result.classes, 250)
    if len(names) <= MAX_TEXT_CLASSES:
        lines += ["", f"{CONFUSION_TITLE}:"]
        left, cell_width = max(map(len, names)), len(str(result.confusion.max())) + 3
        header = "".join(f"{n + 1:{cell_width}}" for n in range(len(names)))
        lines.append(f"{'':{left + 3}}{header}  precision  recall")
        for index, (name, row) in enumerate(zip(names, result.confusion, strict=True)):
            cells = "".join(f"{n:{cell_width}}" for n in row)
            precision = _format_ratio(row[index], result.confusion[:, index].sum())
            recall = _format_ratio(row[index], row.sum())
            lines.append(f"{index + 1:2} {name:{left}}{cells}{precision:>11}{recall:>8}")
    elif result.mistakes:
        lines += ["", "Commonest confusions:"]
        pairs = [
            (true, predicted)
            for true, predicted in np.argwhere(result.confusion)
            if true != predicted
        ]
        for true, predicted in sorted(pairs, key=lambda pair: -result.confusion[pair])[
            :MAX_TEXT_CLASSES
        ]:
            lines.append(
                f"{result.confusion[true, predicted]:6}  {names[true]} → {names[predicted]}"
            )
    if result.mistakes:
        lines += ["", f"Most confident mistakes ({len(result.mistakes):,} in all):"]
    for mistake, (label, predicted) in zip(
        result.mistakes, _list_mistake_labels(result, 300), strict=False
    ):
        excerpt = format_excerpt(mistake.text, 560)
        lines.append(f"  {predicted} ({mistake.probability:.1%}), not {label}: {excerpt}")
    return lines
