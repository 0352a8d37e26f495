"""Figures as a Markdown table and as a chart."""

from __future__ import annotations

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure as Canvas
from timing import Figure

HEADER = "| Job | Measure | Measured | Target | Medians |\n|---|---|--:|--:|---|\n"


def amount(value: float, unit: str) -> str:
    return f"{value:.0f}{unit}" if value >= 100 else f"{value:.3g}{unit}"


def row(figure: Figure) -> str:
    measured = amount(figure.value, figure.unit) + ("" if figure.margin >= 1 else " **missed**")
    target = f"{'≥' if figure.at_least else '≤'} {amount(figure.bound, figure.unit)}"
    return f"| {figure.job} | {figure.measure} | {measured} | {target} | {figure.detail} |\n"


def publish(figures: list[Figure], page: Path) -> None:
    """Replace the table of figures in a page."""
    table = HEADER + "".join(map(row, figures))
    text, found = re.subn(re.escape(HEADER) + r"(\|.*\n)*", lambda _: table, page.read_text())
    if found != 1:
        raise SystemExit(f"{page} has no table of figures to replace")
    page.write_text(text)


def draw(figures: list[Figure], file: Path) -> None:
    """One bar per figure: how far it is on the good or bad side of its target."""
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "icefs", "font.size": 9})
    canvas = Canvas(figsize=(9, 0.8 + 0.27 * len(figures)), layout="constrained")
    axes = canvas.subplots()
    labels = [f"{figure.job}: {figure.measure}".replace("`", "") for figure in figures]
    colours = ["#2a7ab0" if figure.margin >= 1 else "#d1495b" for figure in figures]
    axes.barh(labels, [figure.margin - 1 for figure in figures], left=1, color=colours, height=0.6)
    for n, figure in enumerate(figures):
        axes.annotate(amount(figure.value, figure.unit), (max(figure.margin, 1), n), (4, 0), textcoords="offset points", va="center")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlim(min(0.7, *(0.9 * figure.margin for figure in figures)), 1.6 * max(1, *(figure.margin for figure in figures)))
    axes.set_ylim(len(figures) - 0.4, -0.6)
    axes.set_xlabel("Margin over the target (right of the line is better); labels are measured values")
    axes.spines[["top", "right"]].set_visible(False)
    canvas.savefig(file, metadata={"Date": None, "Creator": None})
