"""A graph as an SVG picture: inputs on top, and each operation on a row below all that it reads."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape

import numpy as np

from workbench.compiler.running import Plan
from workbench.tracing.graph import Graph
from workbench.tracing.recording import Node

MOST_NODES = 300
ROW, HEIGHT, GAP = 52, 34, 14
COLOURS = {"input": "#1a85c4", "output": "#009e73", "node": "#85898f", "gone": "#85898f"}
COLOURS |= {"culprit": "#d55e00", "spoiled": "#e69f00"}
KERNEL_COLOURS = ("#e69f00", "#cc79a7", "#009e73", "#d55e00")


@dataclass(eq=False)
class Box:
    title: str
    detail: str
    kind: str
    parents: list["Box"] = field(default_factory=list)
    row: int = 0
    x: float = 0
    kernels: Sequence[int] = ()

    @property
    def width(self) -> float:
        """A box of no kind is only a bend in an arrow that passes this row."""
        return 16 + max(7.3 * len(self.title), 6.1 * len(self.detail)) if self.kind else -GAP / 2


def svg(graph: Graph, names: Sequence[str], plan: Plan | None = None) -> str:
    """The picture, in the page's own text colour. All names are escaped.

    With the graph's plan, each node is coloured by where it runs, as `legend` tells.
    """
    if len(graph.nodes) > MOST_NODES:
        return f"<p>{len(graph.nodes):,} nodes are too many to draw. See graph.nodes.</p>"
    return picture(_boxes(graph, names, plan))


def picture(boxes: Sequence[Box]) -> str:
    """The SVG of boxes, each of which comes after its parents."""
    _place(boxes := _in_rows(boxes))
    left = min((box.x - box.width / 2 for box in boxes), default=0) - 4
    width = max((box.x + box.width / 2 for box in boxes), default=0) + 8 - left
    height = ROW * max((box.row for box in boxes), default=0) + HEIGHT + 8
    arrows = "".join(_arrow(parent, box) for box in boxes for parent in box.parents)
    return (
        f'<svg role="img" viewBox="{left:.0f} -4 {width:.0f} {height}" width="{width:.0f}" '
        f'style="max-width: 100%; min-width: {0.6 * width:.0f}px" font-family="monospace" '
        f'text-anchor="middle"><path d="{arrows}" fill="none" stroke="{COLOURS["node"]}"/>'
        f"{''.join(_label(box) for box in boxes if box.kind)}</svg>"
    )


def kernels_of(plan: Plan) -> dict[Node, list[int]]:
    """The kernels that compute each node, from 1. NumPy's have none, and a node that is gone has no entry."""
    found: dict[Node, list[int]] = {x.node: [] for x in plan.values if x.op == "call" and x.node}
    for k, kernel in enumerate(plan.kernels, start=1):
        for node in kernel._nodes:
            found.setdefault(node, []).append(k)
    return found


def kernel_colour(k: int) -> str:
    return KERNEL_COLOURS[(k - 1) % len(KERNEL_COLOURS)]


def legend(plan: Plan) -> str:
    keys = [
        ("input", COLOURS["input"], "solid"),
        *((f"kernel {k}", kernel_colour(k), "solid") for k in range(1, len(plan.kernels) + 1)),
        ("left to NumPy", COLOURS["node"], "solid"),
        ("simplified away", COLOURS["gone"], "dashed"),
    ]
    return " ".join(
        f'<span style="display: inline-block; margin: 2px 0; padding: 0 6px; border-radius: 6px; '
        f"font-size: 12px; border: 1px {line} {colour}; "
        f'background: {colour}{"26" if line == "solid" else "00"}">{words}</span>'
        for words, colour, line in keys
    )


def _boxes(graph: Graph, names: Sequence[str], plan: Plan | None) -> list[Box]:
    sources = [
        *zip(names, graph._inputs, strict=True),
        *(("variable", s) for _, s in graph._captures if id(s) in graph._quick.needed),
    ]
    boxes = {id(symbol): Box(name, repr(symbol), "input") for name, symbol in sources}
    outputs = set(map(id, graph._outputs))
    for node in graph.nodes:
        parents = [boxes[key] for key in dict.fromkeys(map(id, node.inputs)) if key in boxes]
        constants = [
            f"{float(x):.3g}" for x in node.inputs if isinstance(x, int | float | np.number)
        ]
        boxes[id(node.output)] = Box(
            node.op + (f"({', '.join(constants)})" if constants else ""),
            repr(node.output),
            "output" if id(node.output) in outputs else "node",
            parents,
        )
    if plan:
        found = kernels_of(plan)
        for node in graph.nodes:
            box = boxes[id(node.output)]
            box.kind, box.kernels = "node" if node in found else "gone", found.get(node, ())
    return list(boxes.values())


def _in_rows(boxes: Sequence[Box]) -> list[Box]:
    """Give each box its row, and add the bends."""
    passing: dict[tuple[Box, int], Box] = {}

    def reaching(box: Box, row: int) -> Box:
        """The box itself, or its arrow's bend on this row. Its readers share one arrow."""
        last = box
        for step in range(box.row + 1, row + 1):
            last = passing.setdefault((box, step), Box("", "", "", [last], step))
        return last

    for box in (box for box in boxes if box.kind != "input"):
        box.row = 1 + max((parent.row for parent in box.parents), default=-1)
        box.parents = [reaching(parent, box.row - 1) for parent in box.parents]
    return [*boxes, *passing.values()]


def _place(boxes: Sequence[Box]) -> None:
    """Put each box under its parents, push neighbours apart, and move the row back to the middle."""
    rows = defaultdict(list)
    for box in boxes:
        rows[box.row].append(box)
    for _, row in sorted(rows.items()):
        wanted = {box: float(np.mean([parent.x for parent in box.parents] or [0])) for box in row}
        edge = -np.inf
        for box in sorted(row, key=wanted.__getitem__):
            box.x = max(wanted[box], edge + GAP + box.width / 2)
            edge = box.x + box.width / 2
        drift = float(np.mean([box.x - wanted[box] for box in row]))
        for box in row:
            box.x -= drift


def _arrow(start: Box, end: Box) -> str:
    top, bottom = start.row * ROW + HEIGHT, end.row * ROW
    middle = (top + bottom) / 2
    curve = f"M{start.x:.0f} {top}C{start.x:.0f} {middle} {end.x:.0f} {middle} {end.x:.0f} {bottom}"
    return curve if end.kind else f"{curve}v{HEIGHT}"


def _label(box: Box) -> str:
    colour = kernel_colour(box.kernels[0]) if box.kernels else COLOURS[box.kind]
    y, right, is_gone = box.row * ROW, box.x + box.width / 2, box.kind == "gone"
    fill = (
        'fill="none" stroke-dasharray="4 3"' if is_gone else f'fill="{colour}" fill-opacity=".15"'
    )
    fill = f'fill="{colour}" fill-opacity=".45" stroke-width="2"' if box.kind == "culprit" else fill
    badges = "".join(
        f'<g transform="translate({right - 15 * place:.0f} {y})"><circle r="7" '
        f'fill="{kernel_colour(k)}"/><text y="3.5" font-size="10" fill="#000">{k}</text></g>'
        for place, k in enumerate(reversed(box.kernels))
    )
    return (
        f'<rect x="{box.x - box.width / 2:.0f}" y="{y}" width="{box.width:.0f}" height="{HEIGHT}" '
        f'rx="6" {fill} stroke="{colour}"/>{badges}'
        f'<g fill="currentColor" opacity="{0.6 if is_gone else 1}">'
        f'<text x="{box.x:.0f}" y="{y + 15}" font-size="12">{escape(box.title)}</text><text '
        f'x="{box.x:.0f}" y="{y + 28}" font-size="10" opacity=".7">{escape(box.detail)}</text></g>'
    )
