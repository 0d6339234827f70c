"""Draw the main comparisons: python -m benchmarks.chart RESULTS.json CHART.png"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

SHOWN = [
    "CUDA, 20 us kernel",
    "CUDA graph, 8 regions in a row",
    "OpenCL, 50 us kernel",
    "Transformer layer, 1 x 128 x 1024, bfloat16",
    "Transformer layer, 8 x 512 x 1024, bfloat16",
]


def colour(method):
    return "#2a6fdb" if method.startswith("runtimemeasure") else "#d4d8de" if "floor" in method else "#8a929e"


def main(results, chart):
    comparisons = json.loads(Path(results).read_text())
    shown = {title: comparisons[title] for title in SHOWN if title in comparisons}
    heights = [len(added) + 0.5 for added in shown.values()]
    figure, axes = plt.subplots(
        len(shown),
        figsize=(8, 0.24 * sum(heights) + 2.2),
        height_ratios=heights,
        layout="constrained",
        squeeze=False,
    )
    for panel, (title, added) in zip(axes.flat, shown.items(), strict=True):
        added = dict(sorted(added.items(), key=lambda item: item[1]))
        bars = panel.barh(list(added), list(added.values()), color=list(map(colour, added)))
        panel.bar_label(bars, fmt="%.1f", padding=3)
        panel.set_title(title, loc="left", fontweight="bold", fontsize=10)
        panel.margins(x=0.1)
        panel.tick_params(length=0, labelbottom=False)
        panel.spines[:].set_visible(False)
    figure.suptitle("Microseconds added per timed region; shorter is better")
    figure.savefig(chart, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
