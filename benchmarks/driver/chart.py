"""Draws one result as an SVG bar chart."""

import math
from html import escape

from .cases import describe_size
from .results import Result

WIDTH, HEIGHT = 760, 340
LEFT, RIGHT, TOP, BOTTOM = 48, 744, 104, 308
COLOURS = (
    "#d9480f",
    "#1c7ed6",
    "#74c0fc",
    "#2f9e44",
    "#8ce99a",
    "#9c36b5",
    "#e599f7",
    "#f59f00",
    "#868e96",
)


def _text(x: float, y: float, words: str, style: str = 'text-anchor="middle"') -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect {place} fill="{colour}"/>'


def draw(result: Result, machine: str) -> str:
    speeds = {lane: result.ratios(lane) for lane in result.times}
    highest = max(max(ratios) for ratios in speeds.values())
    step = math.ceil(highest / 6)
    ceiling = step * math.ceil(highest / step)

    def height_of(speed: float) -> float:
        return (BOTTOM - TOP) * speed / ceiling

    subtitle = f"Speed relative to the fastest peer; higher is better. {machine}."
    shapes = [
        _box(0, 0, WIDTH, HEIGHT, "#ffffff"),
        _text(LEFT, 26, result.heading, 'font-size="16" font-weight="bold"'),
        _text(LEFT, 45, subtitle, 'fill="#666666"'),
    ]
    for level in range(0, ceiling + 1, step):
        y = BOTTOM - height_of(level)
        shapes.append(_box(LEFT, y, RIGHT - LEFT, 1, "#dee2e6"))
        shapes.append(_text(LEFT - 8, y + 4, f"{level}x", 'text-anchor="end"'))

    group_width = (RIGHT - LEFT) / len(result.case.sizes)
    bar_width = group_width / (len(speeds) + 1.5)
    for column, size in enumerate(result.case.sizes):
        shapes.append(_text(LEFT + (column + 0.5) * group_width, BOTTOM + 20, describe_size(size)))
    for index, (lane, ratios) in enumerate(speeds.items()):
        colour = COLOURS[index % len(COLOURS)]
        legend_x, legend_y = LEFT + index % 5 * 140, 56 + index // 5 * 17
        shapes.append(_box(legend_x, legend_y, 11, 11, colour))
        shapes.append(_text(legend_x + 16, legend_y + 10, lane, 'text-anchor="start"'))
        for column, speed in enumerate(ratios):
            x = LEFT + column * group_width + (index + 0.75) * bar_width
            y = BOTTOM - height_of(speed)
            shapes.append(_box(x, y, bar_width - 1, height_of(speed), colour))
            if index == 0:
                shapes.append(_text(x + bar_width / 2, y - 5, f"{speed:.1f}x"))

    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="12" role="img">'
    )
    return "\n".join([opening, f"<title>{escape(result.heading)}</title>", *shapes, "</svg>", ""])
