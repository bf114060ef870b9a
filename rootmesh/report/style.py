"""The look that all figures share.

Margins are fixed and ticks are few, because Matplotlib's automatic layout and its typeset powers
of ten take longer than all the drawing, and every run pays for a report.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from rootmesh.arrays import Floats
from rootmesh.text import printable

COLOURS = ("#1f6fb2", "#e07b00", "#1b9467", "#b8479b", "#56b4e9", "#8a6d1f", "#6a51c7", "#c8372d")
BLUE, ORANGE, GREEN, RED = COLOURS[0], COLOURS[1], COLOURS[2], COLOURS[7]
INK, GREY, FAINT = "#1d2733", "#66717e", "#e6e9ed"
TEXT_SIZE = 9
DASHED = (0, (5, 4))

_LARGEST = 1e250
"""Past this, an axis's own arithmetic overflows."""


class Plot(NamedTuple):
    name: str
    title: str
    figure: Figure
    caption: str = ""


def new_figure(left: float = 0.13) -> tuple[Figure, Axes]:
    """`left` is the share of the width that is kept for the labels of the y axis."""
    figure = Figure(figsize=(5.6, 3.3), facecolor="white")
    figure.set_layout_engine("none")
    axes = figure.add_axes((left, 0.14, 0.96 - left, 0.76), facecolor="white")
    axes.set_prop_cycle(color=COLOURS)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(colors=GREY, labelsize=TEXT_SIZE, length=0, pad=4)
    axes.grid(color=FAINT, linewidth=0.7)
    axes.set_axisbelow(True)
    axes.ticklabel_format(scilimits=(-3, 5))
    axes.set_title("", y=1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set(color=INK, fontsize=TEXT_SIZE)
        axis.get_offset_text().set(color=INK, fontsize=TEXT_SIZE)
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_label_coords(0.5, -0.11)
    axes.yaxis.set_label_coords(0.035, 0.52, figure.transFigure)
    return figure, axes


def bar_figure(names: list[str], what: str, short: int) -> tuple[Figure, Axes]:
    """A figure with a row for each name. Short names get `what` as the title of their axis."""
    longest = max(map(len, names))
    figure, axes = new_figure(left=max(0.13, 0.04 + 0.015 * longest))
    axes.set_yticks(range(len(names)), names, color=INK)
    axes.set_ylabel(what if longest <= short else "")
    axes.grid(False, axis="y")
    return figure, axes


def label(text: str, longest: int = 28) -> str:
    """A user's name for something, made safe for Matplotlib and cut in the middle to fit."""
    text = printable(" ".join(text.split()))
    if len(text) > longest:
        tail = longest // 3
        text = f"{text[: longest - tail - 1]}…{text[-tail:]}"
    # Dollars would start mathtext, and a legend hides what starts with an underscore.
    return ("\u200b" if text.startswith("_") else "") + text.replace("$", r"\$")


def legend(axes: Axes, columns: int = 5) -> None:
    """A key in a row above the plot, where it hides nothing."""
    if axes.get_legend_handles_labels()[0]:
        axes.legend(
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=columns,
            frameon=False,
            fontsize=TEXT_SIZE - 0.5,
            labelcolor=INK,
            borderaxespad=0.2,
            borderpad=0.1,
            labelspacing=0.1,
            handlelength=1.3,
            handletextpad=0.4,
            columnspacing=1.0,
        )


def drawable(values: ArrayLike) -> Floats:
    """The values, with gaps for those that no axis can hold."""
    array = np.asarray(values, float)
    return np.where(np.abs(array) < _LARGEST, array, np.nan)


def positive(values: ArrayLike) -> Floats:
    """The values, with gaps for those that no logarithmic axis can hold."""
    array = drawable(values)
    return np.where(array > 1 / _LARGEST, array, np.nan)


def log_axis(axes: Axes, values: ArrayLike, which: Literal["x", "y"] = "y") -> None:
    """Make an axis logarithmic, over the whole decades that hold `values`. Call before plotting."""
    held = positive(values)
    powers = np.log10(held[~np.isnan(held)])
    low = math.floor(powers.min() - 0.02) if powers.size else -1
    high = math.ceil(powers.max() + 0.02) if powers.size else 1
    stride = math.ceil((high - low) / 6)
    axes.set(**{f"{which}lim": (10.0**low, 10.0**high)})
    axes.set(**{f"{which}scale": "log"})
    ticks = [10.0**power for power in range(low, high + 1) if power % stride == 0]
    plain_ticks(axes, which, ticks)


def plain_ticks(axes: Axes, which: Literal["x", "y"], ticks: list[float] | None = None) -> None:
    """Ticks that read as ordinary numbers. Without `ticks` they fall on whole ones."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    if ticks is None:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    else:
        axis.set_ticks(ticks)
    axis.set_minor_locator(NullLocator())
    plain_numbers(axis)


def count_ticks(axes: Axes) -> None:
    """Whole numbers up the side, short enough for the margin: 500, 20k, 3M."""
    plain_ticks(axes, "y")
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))


def plain_numbers(axis: Axis) -> None:
    """Each tick gives its whole value, with no common factor beside the axis."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value)))


def _tick(value: float) -> str:
    if value == 0 or 1e-3 <= abs(value) < 1e6:
        return f"{value:,g}"
    digits, power = f"{value:.2e}".split("e")
    return f"{float(digits):g}e{int(power)}"
