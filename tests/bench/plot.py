"""The lag plot, as SVG: for each load, the share of runs that had arrived by each lag."""

import math
from html import escape

from tests.bench.figures import percentile

COLOURS = ("#0072b2", "#d55e00", "#009e73")
DASHES = ("none", "7 3", "2 3")
LOWEST, HIGHEST = -3, 2
"""Powers of ten, in seconds."""
WIDTH, HEIGHT, LEFT, TOP, GAP = 340, 200, 60, 40, 40


def lag_plot(panels):
    """`panels` is {load: {system: lags}}."""
    parts = []
    for position, (title, systems) in enumerate(panels.items()):
        parts.append(f'<g transform="translate({LEFT + position * (WIDTH + GAP)} {TOP})">')
        parts += [
            *_axes(title, labelled=position == 0),
            *map(_curve, systems.values(), COLOURS, DASHES),
            "</g>",
        ]
    y = TOP + HEIGHT + 62
    for position, name in enumerate(next(iter(panels.values()))):
        x, stroke = LEFT + position * 220, _stroke(COLOURS[position], DASHES[position])
        parts += [f'<path d="M{x} {y - 4}h28" {stroke}/>', _text(x + 36, y, name, "start")]
    size = f'width="{LEFT + len(panels) * (WIDTH + GAP) - 10}" height="{y + 18}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
            f'<rect {size} fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _axes(title, labelled):
    yield _text(0, -16, title, "start")
    yield _text(WIDTH / 2, HEIGHT + 36, "lag")
    for power in range(LOWEST, HIGHEST + 1):
        x = _x(10**power)
        yield f'<path d="M{x:.0f} 0v{HEIGHT}" stroke="#ddd"/>'
        yield _text(x, HEIGHT + 18, f"{10**power:g} s" if power >= 0 else f"{10 ** (power + 3)} ms")
    for share in (0, 0.5, 1):
        y = HEIGHT * (1 - share)
        yield f'<path d="M0 {y:.0f}h{WIDTH}" stroke="#ddd"/>'
        if labelled:
            yield _text(-8, y + 4, f"{share:.0%}", "end")


def _curve(lags, colour, dashes):
    points = (f"{_x(percentile(lags.values, n / 100)):.1f},{HEIGHT * (100 - n) // 100}" for n in range(101))
    return f'<polyline points="{" ".join(points)}" {_stroke(colour, dashes)}/>'


def _stroke(colour, dashes):
    return f'fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'


def _x(lag):
    return (math.log10(min(max(lag, 10**LOWEST), 10**HIGHEST)) - LOWEST) / (HIGHEST - LOWEST) * WIDTH


def _text(x, y, text, anchor="middle"):
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="#222">{escape(text)}</text>'
