"""The table and the chart of docs/measurements/compiler.md.

`python -m tests.acceptance.compiler.peers_table CHART.svg REPORT.json...`.

Each report is the output of `perfbot peers --format json`. Rows are joined by name, and thread counts are columns.
"""

import sys
from html import escape
from pathlib import Path
from statistics import geometric_mean

from bot.judge.peers import PeerRow, PeersReport

LEFT, UNIT, LINE = 210, 200, 18  # pixels: before the bars, for a ratio of 1, and for a row
Rows = dict[str, dict[int, PeerRow]]


def print_table(rows: Rows, threads: list[int]) -> None:
    others = "".join(f" The faster, on {count} threads |" for count in threads[1:])
    print(f"| Row | ms a call | ONNX Runtime | OpenVINO | The faster |{others} Error |")
    print("|---|" + "--:|" * (4 + len(threads)))
    for name, runs in rows.items():
        first = runs[threads[0]]
        peers = " | ".join(f"{first.peers[peer].ratio:.2f}×" for peer in ("onnxruntime", "openvino"))
        best = " | ".join(f"**{runs[count].ratio:.2f}×**" if count in runs else "" for count in threads)
        error = f"{max(run.error for run in runs.values()):.0e}".replace("e-0", "e-").replace("0e+00", "0")
        print(f"| {name} | {first.batch / first.rate * 1e3:.3g} | {peers} | {best} | {error} |")
    means = (geometric_mean(runs[count].ratio for runs in rows.values() if count in runs) for count in threads)
    print(f"| Geometric mean | | | | {' | '.join(f'**{mean:.2f}×**' for mean in means)} | |")


def chart(ratios: dict[str, float]) -> str:
    width, height = LEFT + UNIT * max(2, *ratios.values()) + 60, LINE * (len(ratios) + 2)
    parts = [f'<rect width="{width:.0f}" height="{height}" fill="white"/>']
    for at, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda pair: -pair[1])):
        top = LINE * (at + 1.5)
        parts += [
            f'<text x="{LEFT - 6}" y="{top + 11}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{UNIT * ratio:.0f}" height="{LINE - 4}" fill="#4c78a8"/>',
            f'<text x="{LEFT + 4}" y="{top + 11}" fill="white">{ratio:.2f}×</text>',
        ]
    for ratio, label in (1, "the faster peer"), (2, "the goal, 2×"):
        parts += [
            f'<path d="M{LEFT + UNIT * ratio} {LINE}V{height}" stroke="black" stroke-dasharray="3"/>',
            f'<text x="{LEFT + UNIT * ratio}" y="13" text-anchor="middle">{label}</text>',
        ]
    size = f'width="{width:.0f}" height="{height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def main(picture: str, *reports: str) -> None:
    rows: Rows = {}
    for report in reports:
        for row in PeersReport.model_validate_json(Path(report).read_bytes()).rows:
            rows.setdefault(row.name, {})[row.threads] = row
    threads = sorted({count for runs in rows.values() for count in runs})
    print_table(rows, threads)
    Path(picture).write_text(chart({name: runs[threads[0]].ratio for name, runs in rows.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
