"""The ablation chart: accuracy against the number of masked filters."""

from typing import TYPE_CHECKING

from ..kit.charts import convert_figure, create_figure
from ..kit.picture import Picture

if TYPE_CHECKING:
    from ...interpret.ablation import Ablation


def draw_ablation(ablation: "Ablation") -> Picture:
    total, middle = len(ablation.ranking), (len(ablation.counts) - 1) // 2
    halfway_scores = [f"{curve[middle]:.1%} {order}" for order, curve in ablation.curves.items()]
    region_scores = [f"{value:.1%} without k = {k}" for k, value in ablation.without_region.items()]
    text = (
        f"Accuracy with all {total:,} filters: {ablation.accuracy:.1%}\n"
        f"With one ablated: {ablation.without.min():.1%} at worst\n"
        f"With {ablation.counts[middle]:,} ablated: {', '.join(halfway_scores)}"
    )
    if len(region_scores) > 1:  # without the only size, there is no model left to score
        text += f"\nWith a kernel size ablated: {', '.join(region_scores)}"
    with create_figure(720, 320) as figure:
        axes = figure.subplots()
        for (order, curve), style in zip(ablation.curves.items(), ("-", "--", ":"), strict=True):
            axes.plot(ablation.counts, 100 * curve, style, label=order)
        axes.set(title="Ablation: accuracy as filters are switched off", xlim=(0, total))
        axes.set(xlabel="filters ablated", ylabel="accuracy (%)")
        axes.locator_params(axis="x", integer=True)
        axes.legend()
        return convert_figure(figure, text)
