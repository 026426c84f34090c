"""What the commands print. Results go to standard output, and progress to standard error."""

from __future__ import annotations

import logging
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from recsys.errors import count
from recsys.progress import log

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

    from recsys.drafting.draft import Draft
    from recsys.evaluation.prices import PriceSplit
    from recsys.evaluation.report import Report, Split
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


def drafted(draft: Draft, path: Path, obstacle: str | None) -> None:
    say = partial(_console(stderr=True).print, soft_wrap=True)
    say("", *(line for line in draft.lines if not line.lstrip().startswith("#")), "", sep="\n")
    for warning in draft.warnings:
        say(warning, style="yellow")
    say(f"Wrote {path}. These are guesses: read it, and the columns that it leaves as comments.", style="bold")
    if obstacle:
        say(f"It does not run yet. {obstacle}", style="yellow")
    say(f"{'Then' if obstacle else 'Next'}: recsys run {shlex.quote(str(path))}")


def report(report: Report, config: Path, as_json: bool) -> None:
    """The first test as a table, and the others as a line each. The page has the rest."""
    if as_json:
        print(report.model_dump_json(indent=2, exclude={"details"}))
        return
    console, quoted = _console(), shlex.quote(str(config))
    say = partial(console.print, soft_wrap=True)
    say()
    for source in report.sources:
        say(f"Read {count(source.rows, 'row')} from {source.label}.")
    if report.task == "price":
        say(f"The {report.values_read:,} values that are kept add up to {report.value_sum:,.2f}.")
    for note in report.notes:
        say(f"Note: {note}")
    if report.trained_in != report.release:
        say(f"The models are those trained in {report.trained_in}.")
    elif report.splits:
        _findings(console, report)
    sizes = ", ".join(count(number, noun) for noun, number in report.sizes.items())
    status = "is live" if report.is_live else "is held back" if report.held_back else "is built"
    say(f"\nRelease {report.release} {status}: {sizes}, as of {report.cutoff}.", style="bold")
    if report.held_back:
        say(f"The reason: {report.held_back}.", style="yellow")
    say(f"Report: {str(report.page).removeprefix(f'{Path.cwd()}/')}")
    say(
        f"Next, to try it: recsys serve {quoted}"
        if report.is_live
        else f"To publish it: recsys promote {quoted} {report.release}"
    )


def _findings(console: Console, report: Report) -> None:
    splits: list[Split | PriceSplit] = [each for name, each in report.splits.items() if not name.startswith("later_")]
    console.print(f"\n{splits[0].title}", style="bold")
    console.print(_price_table(splits[0]) if hasattr(splits[0], "records") else _rank_table(splits[0]))  # type: ignore[arg-type]
    verdicts = [(f"{each.title}: {each.verdict}", each.lift.is_above_zero) for each in splits]
    if report.task == "price" and (tenure := report.tenure):
        figures = ", ".join(f"{name} {figure}" for name, figure in tenure.concordance.items() if figure)
        verdicts.append(
            (f"Tenure: {tenure.verdict} Concordance: {figures or 'no pairs to compare'}.", tenure.is_associated)
        )
    for verdict, is_good in verdicts:
        console.print(verdict, style="green" if is_good else "yellow", soft_wrap=True)


def _price_table(split: PriceSplit) -> Table:
    table = _bare_table("MAE", "RMSE", *(["% error", "Log error"] if split.methods["median"].log_error else []))
    table.caption = f"{count(split.records, 'record')}. The 80% interval covers {split.coverage}."
    for name, each in split.methods.items():
        shown = zip(
            (each.mae, each.rmse, each.percentage, each.log_error), (split.digits, split.digits, 1, 3), strict=True
        )
        table.add_row(name, *(f"{figure:{digits}}" for figure, digits in shown if figure))
    return table


def _rank_table(split: Split) -> Table:
    table = _bare_table(f"NDCG@{split.top}", f"Recall@{split.top}", "MRR", "Hit rate", "Coverage")
    table.caption = f"{count(split.lists, 'list')}." + " * was published." * (split.published != "ranker")
    for name, each in split.rows.items():
        table.add_row(name, *map(format, (each.ndcg, each.recall, each.mrr, each.hit_rate, each.coverage)))
    return table


def _bare_table(*titles: str) -> Table:
    from rich.table import Table

    return Table("", *titles, box=None, padding=(0, 2, 0, 0), caption_justify="left")


def releases(summaries: list[ReleaseSummary]) -> None:
    table = _bare_table("", "Built (UTC)", "Models", "As of", "Size", "Figure")
    for each in summaries:
        figure = f"{each.headline.name} {each.headline.figure}" if each.headline else ""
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
        table.add_row(lift.measure, format(lift.control), format(lift.treatment))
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
