"""The wording of `perfbot peers`."""

import statistics

from bot.judge.peers import PeerResult, PeerRow, PeersReport
from bot.report import figures
from bot.report.notes import failure_notes
from bot.report.page import Column, Line, Note, Page, Strong, Table, Tone, listing, name

PEER_TITLES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}


def peers_page(report: PeersReport) -> Page:
    peers = list(report.versions)
    columns = [
        Column("Test", "left"),
        *map(Column, ("Threads", "Rate", *(f"vs {PEER_TITLES[peer]}" for peer in peers))),
    ]
    columns += [Column("vs faster"), Column("Accuracy", "left"), Column("Compile")]
    notes = list(failure_notes("The compiler", ((row.name, row.failure) for row in report.rows)))
    for peer in peers:
        notes += failure_notes(PEER_TITLES[peer], ((row.name, row.peers[peer].failure) for row in report.rows))
        if wrong := [[name(row.name)] for row in report.rows if row.peers[peer].accuracy == "broken"]:
            notes.append(Note([f"{PEER_TITLES[peer]} is out of tolerance on ", *listing(wrong), "."]))
    if skipped := [[name(row.name)] for row in report.rows if row.skipped]:
        cores = figures.counted(report.machine.cores, "core")
        notes.append(Note([f"Skipped, as only {cores} can be used: ", *listing(skipped), "."]))

    ratios = [row.ratio for row in report.rows if row.ratio]
    headline = (
        f"Geometric mean {statistics.geometric_mean(ratios):.2f}× the faster peer" if ratios else "Nothing was compared"
    )
    is_ahead = all(row.ratio and row.ratio >= 1 and row.accuracy == "pass" for row in report.rows)
    tone: Tone = "bad" if report.verdict != "ok" else "good" if is_ahead else "unsure"
    versions = listing([f"{PEER_TITLES[peer]} ", name(version)] for peer, version in report.versions.items())
    footer: Line = [
        "Rates are samples a second. Above 1×, the compiler is ahead; ± is the 95% interval. ",
        name(report.machine.cpu),
        f", {figures.duration(report.seconds)}.",
    ]
    table = Table(columns, [_cells(row) for row in report.rows])
    return Page(tone, headline, ["The working tree against ", *versions, "."], table, notes, [], footer)


def _cells(row: PeerRow) -> list[Line]:
    cells = (
        name(row.name),
        str(row.threads),
        figures.rate(row.rate),
        *map(_ratio, row.peers.values()),
        Strong(f"{row.ratio:.2f}×", "good" if row.ratio >= 1 else "bad") if row.ratio else figures.ABSENT,
        figures.accuracy(row.accuracy, row.error),
        figures.ABSENT if row.compile_seconds is None else f"{row.compile_seconds:.1f} s",
    )
    return [[cell] for cell in cells]


def _ratio(peer: PeerResult) -> str:
    if not peer.ratio or not peer.interval:
        return figures.ABSENT
    return f"{peer.ratio:.2f}× ±{(peer.interval[1] - peer.interval[0]) / 2:.2f}"
