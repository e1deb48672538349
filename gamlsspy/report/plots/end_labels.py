"""Labels at the right-hand ends of curves. They are placed as the figure is drawn, so they follow a change of scale."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

#: In units of the font's size: the height of a line of text, the width of a letter, and the gap before a label.
_LINE, _LETTER, _GAP = 1.2, 0.6, 0.9


@dataclass(eq=False)
class _Column:
    """The labels of some curves, one above another, and to the right of the x that is `clear` of other marks.

    The font's `size` and the column's `width` are in points. A heading takes `reserved` lines at the top.
    """

    ax: Any
    lines: list[Any]
    clear: float
    size: float
    width: float
    reserved: int

    def ends(self) -> np.ndarray:
        """The pixel at which each curve ends, or leaves the view on the right: x and y."""
        ends, edge = [], max(self.ax.get_xlim())
        for points in (line.get_xydata() for line in self.lines):
            x, y = points[np.isfinite(points).all(axis=1)].T
            last = min(x.max(), edge) if len(x) else edge
            ends.append((max(last, self.clear), np.interp(last, x, y) if len(x) else self.ax.get_ylim()[1]))
        return self.ax.transData.transform(ends).T

    def heights(self, step: float) -> np.ndarray:
        """Each label as near to its curve as it can be while a `step` from the next; last, the heading."""
        # Less the room that the labels under it need, a label's height must not fall: an isotonic regression.
        box, room = self.ax.bbox, step * np.arange(len(self.lines))
        lowest, highest = box.y0 + step / 2, box.y1 - step * (self.reserved + 0.5) - room[-1]
        heights = optimize.isotonic_regression(self.ends()[1].clip(box.y0, box.y1) - room).x.clip(lowest, highest)
        return np.append(heights + room, heights[-1] + room[-1] + step * (0.7 + self.reserved / 2))


@dataclass(eq=False)
class _Place:
    """Matplotlib calls this for the position of one label of the last of `columns`, which avoids the earlier ones.

    With `leader` it gives the far end of the line that leads from a label to its curve, if they had to part.
    """

    columns: list[_Column]
    which: int
    leader: bool = False

    def __call__(self, renderer: Any) -> Any:
        from matplotlib.transforms import Affine2D

        point, own = renderer.points_to_pixels(1.0), self.columns[-1]
        taken: list[tuple[float, float]] = []
        for column in self.columns:
            start = column.ends()[0].max()
            for left, right in sorted(taken):
                start = right if left - point * column.width < start < right else start
            taken.append((start, start + point * column.width))
        step, (x, y) = point * _LINE * own.size, own.ends()
        place = start + point * _GAP * own.size, own.heights(step)[self.which]
        if self.leader and start == x.max() and self.which < len(y):
            is_apart = abs(place[1] - y[self.which]) > step / 4 and own.ax.bbox.containsy(y[self.which])
            place = (x[self.which], y[self.which]) if is_apart else place
        return Affine2D().translate(*place)


def label_ends(ax: Any, labels: dict[str, Any], heading: str | None = None, clear: float = -np.inf) -> None:
    """Label curves, given from the lowest up, in their own colour. A later set gets a column of its own."""
    from matplotlib.font_manager import FontProperties

    size, lines = FontProperties(size="small").get_size_in_points(), list(labels.values())
    above = heading.split("\n") if heading else []
    width = size * (_GAP + _LETTER * max(map(len, [*labels, *above])))
    places = [text.xycoords for text in ax.texts if isinstance(getattr(text, "xycoords", None), _Place)]
    columns = [*(places[-1].columns if places else []), _Column(ax, lines, clear, size, width, len(above))]
    style = {"color": lines[0].get_color(), "fontsize": size, "va": "center", "parse_math": False}
    leader = {"arrowstyle": "-", "color": "0.5", "linewidth": 0.5, "relpos": (0, 0.5), "patchA": None}
    leader |= {"shrinkA": 0, "shrinkB": 0}
    for which, name in enumerate([*labels, *([heading] if heading else [])]):
        where = {"xycoords": _Place(columns, which, leader=True), "textcoords": _Place(columns, which)}
        ax.annotate(name, (0, 0), (0, 0), annotation_clip=False, arrowprops=leader, **where, **style)
    ax.set_xmargin(0.01)
    if ax.figure.figure.get_layout_engine() is None:
        # Nothing will make room beside the axes, so the labels get it inside them.
        share = min(sum(column.width for column in columns) * ax.figure.dpi / 72 / ax.bbox.width, 0.5)
        start, end = ax.dataLim.x0, max(clear, *(np.nanmax(line.get_xdata()) for line in lines))
        ax.update_datalim([(end + (end - start) * share / (1 - share), 0)], updatey=False)
    if heading and np.isfinite(last := lines[-1].get_ydata()[-1]):
        # Room for the heading, so that it does not push the top label off its curve.
        share = min(_LINE * size * (len(above) + 0.5) * ax.figure.dpi / 72 / ax.bbox.height, 0.5)
        ax.update_datalim([(0, last + share * (last - ax.dataLim.y0))], updatex=False)
    ax.autoscale_view()
