"""Charts and pictures, as data addresses. Titles and legends are left to the page, where long names can wrap."""

import base64
import io
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from PIL import Image

from mozzie.report.table import printable

_GREY = "#66707a"
_STYLE = {
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "svg.hashsalt": "mozzie",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b8bfc6",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9ecef",
    "xtick.color": _GREY,
    "ytick.color": _GREY,
}
_PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#3b3b3b"),
    *("#8c6d31", "#7a4fc9", "#9aa91c", "#a01a3c", "#9aa3ab", "#00c2c7", "#ff8fa3"),
)
_PICTURE_SIDE = 480

type Curves = Mapping[str, tuple[ArrayLike, ArrayLike]]  # x and y, by the name in the legend


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    address: str
    legend: Mapping[str, str]  # colours by name


def colours(names: Sequence[str]) -> dict[str, str]:
    if len(names) <= len(_PALETTE):
        return dict(zip(names, _PALETTE, strict=False))
    return {name: to_hex(mpl.colormaps["turbo"](index / (len(names) - 1))) for index, name in enumerate(names)}


def lines(
    title: str,
    caption: str,
    curves: Curves,
    labels: tuple[str, str],
    *,
    shares: str = "",
    diagonal: bool = False,
    dots: Curves | None = None,
    legend: Mapping[str, str] | None = None,
) -> Chart:
    """`shares` names the axes, of "xy", that show percentages. `dots` mark points in their curve's colour."""
    palette = legend or colours(list(curves))

    def draw(axes: Axes) -> None:
        if diagonal:
            axes.plot([0, 1], [0, 1], color=_GREY, linestyle=":", linewidth=1)
        for name, (x, y) in curves.items():
            axes.plot(x, y, color=palette[name], linewidth=1.5, marker="." if np.size(x) == 1 else "")
        for name, (x, y) in (dots or {}).items():
            axes.plot(x, y, "o", color=palette[name], markersize=5)
        for name, axis, label in zip("xy", (axes.xaxis, axes.yaxis), labels, strict=True):
            axis.set_label_text(label)
            axis.set_major_locator(MaxNLocator(6, integer=label == "epoch", steps=[1, 2, 5, 10], min_n_ticks=1))
            if name in shares:
                axis.set_major_formatter(_percentage)

    return Chart(title, caption, _render(draw), {name: palette[name] for name in curves})


def scatter(title: str, caption: str, xy: np.ndarray, labels: np.ndarray, legend: Mapping[str, str]) -> Chart:
    shown = {name: colour for name, colour in legend.items() if name in labels}

    def draw(axes: Axes) -> None:
        for name, colour in shown.items():
            axes.plot(*xy[labels == name].T, "o", color=colour, markersize=3.5, markeredgewidth=0, alpha=0.75)
        axes.set_axis_off()

    return Chart(title, caption, _render(draw, (0.02, 0.02, 0.96, 0.96)), shown)


def strips(title: str, caption: str, values: Mapping[str, np.ndarray]) -> Chart:
    """A column of dots per name, with a bar at its median."""
    legend = colours(list(values))

    def draw(axes: Axes) -> None:
        for place, (name, column) in enumerate(values.items()):
            if len(column):
                axes.plot(place + np.linspace(-0.15, 0.15, len(column)), column, "o", color=legend[name], markersize=4)
                axes.plot([place - 0.3, place + 0.3], [np.median(column)] * 2, color=legend[name])
        axes.set_xticks([])

    return Chart(title, caption, _render(draw), legend)


def radar(
    title: str, caption: str, spokes: Sequence[str], shares: Mapping[str, Sequence[float]], palette: Mapping[str, str]
) -> Chart:
    """The first of `shares` is drawn heavier, and on top."""
    legend = {name: palette[name] for name in shares}
    angles = np.linspace(0, 2 * np.pi, len(spokes) + 1)
    floor = max(0.0, np.ceil(10 * np.min(list(shares.values()))) / 10 - 0.2)

    def draw(axes: Axes) -> None:
        for place, (name, values) in enumerate(shares.items()):
            width, layer = (1, 2) if place else (2.2, 3)
            axes.plot(angles, [*values, values[0]], color=legend[name], linewidth=width, zorder=layer)
        axes.set(theta_offset=np.pi / 2, theta_direction=-1, ylim=(floor, 1.02), rlabel_position=180 / len(spokes))
        axes.set_xticks(angles[:-1], [textwrap.fill(printable(spoke), 12, max_lines=2) for spoke in spokes])
        axes.tick_params(axis="x", pad=12)
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], prune="lower"))
        axes.yaxis.set_major_formatter(_percentage)

    return Chart(title, caption, _render(draw, (0.15, 0.17, 0.7, 0.66), "polar"), legend)


def picture_address(picture: np.ndarray) -> str:
    image, buffer = Image.fromarray(picture).convert("RGB"), io.BytesIO()
    image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    image.save(buffer, "JPEG", quality=88, subsampling=0)
    return _address("jpeg", buffer)


def _render(
    draw: Callable[[Axes], None],
    place: tuple[float, float, float, float] = (0.18, 0.16, 0.79, 0.81),
    projection: str | None = None,
) -> str:
    # Margins are fixed because a layout engine would draw every chart twice.
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure, buffer = Figure(figsize=(3.6, 2.9)), io.BytesIO()
        draw(figure.add_axes(place, projection=projection))
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return _address("svg+xml", buffer)


def _percentage(share: float, _position: float) -> str:
    return f"{round(100 * share, 2):g}"


def _address(kind: str, buffer: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
