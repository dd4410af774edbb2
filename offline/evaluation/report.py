"""A trial's figures as text, and as one HTML page that needs nothing else."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np

from harken.offline.evaluation.counts import Counts
from harken.offline.evaluation.figures import Figures
from harken.offline.evaluation.matching import Span
from harken.offline.evaluation.psds import MAX_FALSE_PER_HOUR, SCENARIOS, Array

WORST_FILES, SHOWN_SPANS = 25, 8
STYLE = """body{font:15px system-ui;margin:2em;color:#222}table{border-collapse:collapse}
td,th{padding:.25em .8em;border-bottom:1px solid #ddd;text-align:left;vertical-align:top}
svg{width:420px;font-size:11px}"""

Table = list[list[str]]


def tables(summary: dict[str, Any]) -> tuple[Table, Table]:
    """The overall figures with their intervals, and each class's."""
    figures = {name: figure for name, figure in summary.items() if name != "files"}
    overall = [[f"{summary['files']} files", "micro (95% interval)", "macro (95% interval)"]]
    for name, figure in figures.items():
        cells = []
        for key in ("micro", "macro" if "macro" in figure else "value"):
            interval = figure.get("interval", {}).get(key)
            spread = " ({} to {})".format(*map(_number, interval)) if interval else ""
            cells.append(_number(figure.get(key)) + spread)
        overall.append([name, *cells])
    by_class = {name: figure["classes"] for name, figure in figures.items() if "classes" in figure}
    rows = [
        [label, *(_number(values.get(label)) for values in by_class.values())]
        for label in by_class["tagging_f1"]
    ]
    return overall, [["class", *by_class], *rows]


def page(figures: Figures, summary: dict[str, Any]) -> str:
    overall, by_class = tables(summary)
    parts = ["<h1>harken evaluate</h1>", _table(overall), "<h2>By class</h2>", _table(by_class)]
    if figures.psds:
        weights = np.ones(len(figures.trial.files))
        parts += [
            "<h2>Curves</h2>",
            *(_curve(name, *figures.psds.curve(name, weights)) for name in SCENARIOS),
        ]
    parts += ["<h2>The worst errors</h2>", _table(_worst(figures))]
    head = (
        f'<!doctype html><meta charset="utf-8"><title>harken evaluate</title><style>{STYLE}</style>'
    )
    return "\n".join([head, *parts])


def _worst(figures: Figures) -> Table:
    """The files and classes with the most seconds wrong."""
    c: Any = Counts(*np.moveaxis(figures.counts, 2, 0))
    wrong, trial = c.segments_wanted + c.segments_found - 2 * c.segments_right, figures.trial

    def show(spans: Sequence[Span]) -> str:
        shown = ", ".join(f"{onset:.2f}-{offset:.2f}" for onset, offset in spans[:SHOWN_SPANS])
        return (
            "absent"
            if not spans
            else shown + "..." * (len(spans) > SHOWN_SPANS)
            if trial.timed
            else "present"
        )

    rows = [["file", "class", "reference", "estimate"]]
    if not trial.timed:
        wrong = c.tags_wanted + c.tags_found - 2 * c.tags_right
    for place in np.argsort(-wrong, None, "stable")[
        : min(WORST_FILES, np.count_nonzero(wrong))
    ].tolist():
        file, row = trial.files[place // len(trial.labels)], place % len(trial.labels)
        rows.append(
            [
                file.name,
                trial.labels[row],
                show(file.truth.get(row, [])),
                show(file.found.get(row, [])),
            ]
        )
    return rows


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}" if value < 10 else f"{value:.1f}"


def _table(rows: Table) -> str:
    def line(cells: Iterable[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)

    return "\n".join(
        ["<table>", line(rows[0], "th"), *(line(row, "td") for row in rows[1:]), "</table>"]
    )


def _curve(name: str, false_per_hour: Array, rate: Array) -> str:
    steps = "".join(
        f"H{300 * x / MAX_FALSE_PER_HOUR:.1f}V{200 * (1 - y):.1f}"
        for x, y in zip(false_per_hour, rate, strict=True)
    )
    return f"""<svg viewBox="-20 -24 340 260">
<text y="-8">{name}: effective true positive rate</text>
<rect width="300" height="200" fill="none" stroke="#bbb"/><text x="-12" y="8">1</text>
<text x="-12" y="212">0</text><text x="300" y="214" text-anchor="end">{MAX_FALSE_PER_HOUR}</text>
<text x="150" y="226" text-anchor="middle">effective false positives per hour</text>
<path d="M0 200{steps}H300" fill="none" stroke="#c03a76" stroke-width="2"/></svg>"""
