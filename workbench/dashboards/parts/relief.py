"""A loss surface in 3-D, with paths on it."""

import json
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from workbench.dashboards.parts import charts
from workbench.plots.geometry import shading
from workbench.plots.palette import GREY


class Path(NamedTuple):
    label: str
    points: np.ndarray  # (step, 2)
    losses: np.ndarray
    colour: str
    width: float


def relief(
    surface: xr.Dataset, labels: tuple[str, str], paths: Sequence[Path], distance: float = 1
) -> str:
    """A figure for plotly.js, which only those who open this tab have to load."""
    ground = _listed(x=surface.x, y=surface.y, z=shading(surface))
    look = {"colorscale": [[0, "#08306b"], [1, "#deebf7"]], "opacity": 0.85, "showscale": False}
    traces = [{"type": "surface", "hoverinfo": "skip", **ground, **look}]
    for run in paths:
        x, y = run.points.T
        seen = (np.clip(x, *surface.x.values[[0, -1]]) == x) & (
            np.clip(y, *surface.y.values[[0, -1]]) == y
        )
        x, y, z = np.where(seen, [x, y, shading(surface, run.losses) + 0.02], np.nan)
        line = {"color": run.colour, "width": run.width}
        style = {"name": run.label, "line": line, "marker": {"size": 2}}
        traces.append({"type": "scatter3d", **_listed(x=x, y=y, z=z), **style})
    titles = zip(("xaxis", "yaxis", "zaxis"), (*labels, "loss, on a log scale"), strict=True)
    axes = {
        axis: {"title": {"text": title}, "gridcolor": GREY, "showticklabels": axis != "zaxis"}
        for axis, title in titles
    }
    eye, ratio = (
        {"x": 1.15 * distance, "y": -1.25 * distance, "z": 0.9 * distance},
        {"x": 1.2, "y": 1.2, "z": 0.6},
    )
    layout = {
        "title": {"text": "Drag to turn it", "x": 0, "font": {"size": 13}},
        "scene": axes | {"aspectratio": ratio, "camera": {"eye": eye}},
        "margin": {"l": 0, "r": 0, "t": 30, "b": 0},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "font": {"family": charts.FONT, "color": GREY},
        "uirevision": "keep the camera",
    }
    return f'<div data-relief="{escape(json.dumps({"data": traces, "layout": layout}))}"></div>'


def _listed(**arrays: Any) -> dict[str, Any]:
    """JSON has null for a gap."""
    return {name: np.ma.masked_invalid(np.asarray(x)).tolist() for name, x in arrays.items()}
