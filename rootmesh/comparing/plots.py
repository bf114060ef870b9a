"""A comparison's error curves."""

import itertools

import numpy as np
from matplotlib.figure import Figure

from rootmesh.arrays import Floats
from rootmesh.report import style

_DASHES = ("-", "--", ":", "-.")
_ROW_INCHES = 0.17
_MOST_NAMED = len(_DASHES) * len(style.COLOURS)


def error_plot(names: list[str], curves: list[tuple[Floats, Floats]], against: str) -> Figure:
    figure, axes = style.new_figure()
    style.log_axis(axes, np.concatenate([points for points, _ in curves]), "x")
    style.log_axis(axes, np.concatenate([quartiles[1] for _, quartiles in curves]))
    looks = itertools.cycle(itertools.product(_DASHES, style.COLOURS))
    for index, (name, (points, quartiles)) in enumerate(zip(names, curves, strict=True)):
        (dashes, colour), (low, median, high) = next(looks), style.positive(quartiles)
        missing = "" if np.isfinite(quartiles[1]).any() else " (no solution found)"
        label = style.label(name, 60) + missing if index < _MOST_NAMED else None
        axes.plot(points, median, dashes, color=colour, linewidth=1.4, label=label)
        axes.fill_between(points, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.set(xlabel="slot" if against == "slot" else "bytes sent", ylabel="error")
    # The key has a row for each variant, so the figure grows to hold it.
    width, height = figure.get_size_inches()
    taller = height + _ROW_INCHES * (min(len(names), _MOST_NAMED) - 1)
    left, bottom, across, up = axes.get_position().bounds
    figure.set_size_inches(width, taller)
    axes.set_position((left, bottom * height / taller, across, up * height / taller))
    axes.yaxis.set_label_coords(0.035, 0.52 * height / taller, figure.transFigure)
    style.legend(axes, columns=1)
    return figure
