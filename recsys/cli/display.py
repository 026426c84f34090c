"""What the commands print. Results go to standard output, and progress to standard error."""

from __future__ import annotations

import logging
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from recsys.errors import count
from recsys.progress import log

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

    from recsys.evaluation.metrics import Estimate, Figures
    from recsys.evaluation.report import PriceReport, RankReport, Report, Split
    from recsys.experiments.analysis import ExperimentReport
    from recsys.operations import ReleaseSummary
    from recsys.verification import Comparison


def _console(stderr: bool = False) -> Console:
    """Users' text is never read as markup."""
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=None if is_terminal else 120)


@contextmanager
def progress() -> Iterator[None]:
    """A bar for the running stage, and a line for each that ends."""
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = _console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if hasattr(record, "running"):
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(record.getMessage(), total=None)
            elif hasattr(record, "done"):
                for task in bar.task_ids:
                    bar.update(task, total=1, completed=record.done)
            else:
                style = "dim" if record.levelno == logging.INFO else "yellow"
                console.print(record.getMessage(), style=style, soft_wrap=True)

    handler, level, propagate = Handler(), log.level, log.propagate
    with bar:
        log.addHandler(handler)
        log.setLevel(logging.DEBUG if console.is_terminal else logging.INFO)
        log.propagate = False
        try:
            yield
        finally:
            log.removeHandler(handler)
            log.setLevel(level)
            log.propagate = propagate


def report(report: Report, config: Path, as_json: bool) -> None:
    if as_json:
        print(report.model_dump_json(indent=2))
        return
    console = _console()
    if report.task == "price":
        _price_findings(console, report)
    else:
        _rank_findings(console, report)
    console.print()
    for note in report.notes:
        console.print(f"Note: {note}", soft_wrap=True)
    sizes = ", ".join(count(number, noun) for noun, number in report.sizes.items())
    status = "is live" if report.is_live else "is held back" if report.held_back else "is built"
    console.print(f"Release {report.release} {status}: {sizes}, as of {report.cutoff}.", style="bold", soft_wrap=True)
    if report.held_back:
        console.print(f"The reason: {report.held_back}.", style="yellow", soft_wrap=True)
    if not report.is_live:
        console.print(f"To publish it: recsys promote {shlex.quote(str(config))} {report.release}", soft_wrap=True)


def _price_findings(console: Console, report: PriceReport) -> None:
    for split in report.splits.values():
        owners = f" from {count(split.owners, 'owner')}" if report.owners else ""
        console.print(f"\n{split.title}: {count(split.records, 'record')}{owners}", style="bold")
        table = _bare_table("MAE", "RMSE", *(["% error", "Log error"] if split.methods["median"].log_error else []))
        for name, each in split.methods.items():
            digits = (
                0 if split.methods["median"].mae.value >= 1_000 else 1 if split.methods["median"].mae.value >= 10 else 3
            )
            shown = zip((each.mae, each.rmse, each.percentage, each.log_error), (digits, digits, 1, 3), strict=True)
            table.add_row(name, *(_estimate(figure, places) for figure, places in shown if figure))
        console.print(table)
        console.print(f"Coverage of the 80% interval: {_estimate(split.coverage)}")
        console.print(split.verdict, style="green" if split.lift.is_above_zero else "yellow", soft_wrap=True)
    if tenure := report.tenure:
        console.print(
            f"\nTenure: {count(tenure.records, 'record')}, of which {tenure.ended:,} have ended", style="bold"
        )
        table = _bare_table("Concordance")
        for name, figure in tenure.concordance.items():
            table.add_row(name, _estimate(figure) if figure else "no pairs to compare")
        console.print(table)
        console.print(tenure.verdict, style="green" if tenure.is_associated else "yellow", soft_wrap=True)


def _rank_findings(console: Console, report: RankReport) -> None:
    for name, split in report.splits.items():
        if name.startswith("later_"):
            continue
        console.print(f"\n{split.title}: {count(split.lists, 'list')} from {count(split.users, 'user')}", style="bold")
        console.print(_table(split))
        if split.published != "ranker":
            console.print("* Published, as the best of the three on the lists before these.")
        if split.candidate_recall:
            console.print(f"Candidate recall: {_estimate(split.candidate_recall)}")
        console.print(split.verdict, style="green" if split.lift.is_above_zero else "yellow", soft_wrap=True)
        if name == "later" and (segments := [each for key, each in report.splits.items() if key.startswith("later_")]):
            console.print(f"\nOf those, NDCG@{split.top} where there was no history", style="bold")
            console.print(_segment_table(segments))


def _estimate(estimate: Estimate, digits: int = 3) -> str:
    margin = "" if estimate.margin is None else f" ±{estimate.margin:,.{digits}f}".replace("±0.", "±.")
    return f"{estimate.value:,.{digits}f}{margin}"


def _bare_table(*titles: str) -> Table:
    from rich.table import Table

    return Table("", *titles, box=None, padding=(0, 2, 0, 0))


def _rows(split: Split) -> dict[str, Figures]:
    if split.published == "ranker":
        return split.methods
    labels = {split.published: f"{split.published} *"}
    return {labels.get(name, name): figures for name, figures in split.methods.items() if name != "ranker"}


def _segment_table(segments: list[Split]) -> Table:
    titles = [f"{each.title.removeprefix('Later requests ')} ({each.lists:,})" for each in segments]
    table = _bare_table(*titles)
    for name in _rows(segments[0]):
        table.add_row(name, *(_estimate(_rows(each)[name].ndcg) for each in segments))
    return table


def _table(split: Split) -> Table:
    table = _bare_table(f"NDCG@{split.top}", f"Recall@{split.top}", "MRR", "Hit rate", "Coverage")
    for name, each in _rows(split).items():
        table.add_row(name, *map(_estimate, (each.ndcg, each.recall, each.mrr, each.hit_rate, each.coverage)))
    return table


def releases(summaries: list[ReleaseSummary]) -> None:
    table = _bare_table("", "Built (UTC)", "Models", "As of", "Size", "Figure")
    for each in summaries:
        figure = f"{each.headline.name} {_estimate(each.headline.figure)}" if each.headline else ""
        sizes = ", ".join(count(number, noun) for noun, number in each.sizes.items())
        table.add_row(
            each.release,
            each.status,
            f"{each.created_at:%Y-%m-%d %H:%M}",
            each.trained_in,
            each.cutoff[:16],
            sizes,
            figure,
        )
    _console().print(table if summaries else "There is no release yet.")


def experiment(report: ExperimentReport) -> None:
    console, tested = _console(), report.experiment
    title = f"{tested.release} against {tested.control}, from {tested.started_at:%Y-%m-%d %H:%M} UTC"
    console.print(title + ("" if report.is_running else " (stopped)"), style="bold")
    table = _bare_table("Control", "Treatment")
    table.add_row("Users", f"{report.control_users:,}", f"{report.treatment_users:,}")
    for lift in report.lifts:
        table.add_row(lift.measure, _estimate(lift.control), _estimate(lift.treatment))
    console.print(table)
    for line in [lift.verdict for lift in report.lifts] or ["There are no exposures on both sides yet."]:
        console.print(line, soft_wrap=True)
    if report.is_split_sound:
        console.print(f"The split fits a share of {tested.share:g} (p = {report.split_p_value:.2g}).")
    else:
        problem = f"The split does not fit a share of {tested.share:g} (p = {report.split_p_value:.1g})."
        console.print(
            f"{problem} Exposures are being lost on one side, so do not trust the lift.", style="yellow", soft_wrap=True
        )


def comparisons(comparisons: list[Comparison]) -> None:
    for each in comparisons:
        outcome = (
            f"{each.differences:,} of {each.values:,} values differ"
            if each.differences
            else f"{each.values:,} values agree"
        )
        print(f"{each.title}: {outcome}", *each.examples, sep="\n  ")
    if any(each.differences for each in comparisons):
        print("Either the sources' past changed since the release, or the store did. recsys materialize rebuilds it.")
