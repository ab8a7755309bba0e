"""Learning curves."""

from ...training.history import History
from ..kit import theme
from ..kit.charts import convert_figure, create_figure
from ..kit.notice import draw_message
from ..kit.picture import Picture


def draw_curves(history: History) -> Picture:
    text = "\n".join([history.summary, *history.notes])
    if history.best is None:
        return draw_message(text)
    numbers = [epoch.number for epoch in history.epochs]
    alike = history.metric == "accuracy" or history.best.dev_score is None
    score = "Accuracy" if alike else f"Training accuracy and validation {history.metric}"
    columns = (("Loss", "train_loss", "dev_loss"), (score, "train_accuracy", "dev_score"))
    with create_figure(height=320) as figure:
        for axes, (title, *fields) in zip(figure.subplots(1, 2), columns, strict=True):
            for field, name, style in zip(
                fields, ("training", "validation"), ("o--", "s-"), strict=True
            ):
                values = [getattr(epoch, field) for epoch in history.epochs]
                if None not in values:
                    axes.plot(numbers, values, style, markersize=4, label=name)
            axes.axvline(
                history.best.number, color=theme.HIGHLIGHT, lw=8, zorder=1, label="epoch kept"
            )
            axes.set(title=title, xlabel="epoch", xlim=(0.5, numbers[-1] + 0.5))
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
        # Outside the axes, since the kept epoch's band may stand anywhere inside them.
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
        figure.suptitle(history.summary, x=0.01, ha="left", fontsize=10, color=theme.MUTED)
        return convert_figure(figure, text, f"Loss and score by epoch. {history.summary}")
