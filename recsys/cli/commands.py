"""The commands. Each imports what it needs, so that help and config errors come at once."""

import json
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import recsys
from recsys.cli import display, operations
from recsys.cli.arguments import AsJson, Config
from recsys.errors import InputError, count

if TYPE_CHECKING:
    from recsys.evaluation.report import Report

app = typer.Typer(
    help="Context-aware ranking and pricing for marketplaces.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

AsOf = Annotated[str | None, typer.Option(help="Use only what was known before this time.", metavar="TIME")]
Publish = Annotated[bool, typer.Option(help="Make the release live, or only retain it.")]


class Task(StrEnum):
    rank = "rank"
    price = "price"


@app.command()
def init(
    files: Annotated[list[Path], typer.Argument(help="Your tables.", metavar="FILE...", show_default=False)],
    out: Annotated[Path, typer.Option(help="The config to write.", metavar="FILE")] = Path("recsys.yaml"),
    task: Annotated[Task | None, typer.Option(help="By default, guessed from the columns.")] = None,
    value: Annotated[str | None, typer.Option(help="The column of prices or pay.", metavar="COLUMN")] = None,
    encoding: Annotated[str, typer.Option(help="Of text files.")] = "utf-8",
    sheet: Annotated[str | None, typer.Option(help="Of a workbook. By default, the largest.")] = None,
) -> None:
    """Draft a config from your files, and point out likely leaks and mixed units."""
    from recsys.config import Source
    from recsys.drafting.writing import write_config

    if any(":/" in str(each) for each in files):
        raise InputError("init reads files. Draft from an export, then give the source as {url: ..., table: ...}.")
    sources = [Source(path=str(each), encoding=encoding, sheet=sheet) for each in dict.fromkeys(files)]
    with display.progress():
        draft, obstacle = write_config(sources, out, task, value)
    display.drafted(draft, out, obstacle)


@app.command()
def run(config: Config, as_of: AsOf = None, publish: Publish = True, as_json: AsJson = False) -> None:
    """Build features, train, evaluate and publish a release."""
    _build(recsys.run, config, as_of, publish, as_json)


@app.command()
def materialize(config: Config, as_of: AsOf = None, publish: Publish = True, as_json: AsJson = False) -> None:
    """Publish fresh features under the live models."""
    _build(recsys.materialize, config, as_of, publish, as_json)


def _build(job: Callable[..., "Report"], config: Path, as_of: str | None, publish: bool, as_json: bool) -> None:
    with display.progress():
        report = job(config, as_of=as_of, publish=publish)
    display.report(report, config, as_json)
    if report.held_back:
        raise typer.Exit(3)


@app.command()
def score(
    config: Config,
    new: Annotated[Path, typer.Argument(help="The requests or records to score.", metavar="NEW", show_default=False)],
    out: Annotated[
        Path, typer.Option(help="A .csv, .tsv, .xlsx, .jsonl or .parquet file.", metavar="FILE", show_default=False)
    ],
    top: Annotated[int | None, typer.Option(help="How many items for each request.  [default: 10]")] = None,
    candidates: Annotated[Path | None, typer.Option(help="Rank only these items.", metavar="FILE")] = None,
    offer: Annotated[
        list[str] | None, typer.Option(help="Give the tenure at this amount, or this column.", metavar="AMOUNT")
    ] = None,
    encoding: Annotated[str, typer.Option(help="The encoding of NEW and the candidates.")] = "utf-8",
    sheet: Annotated[str | None, typer.Option(help="The sheet of NEW, where several would do.")] = None,
) -> None:
    """Rank items for a file of new requests, or price a file of new records."""
    from recsys.project import Project

    project = Project.open(config)
    from recsys.tables import output
    from recsys.tables.new import NewFile
    from recsys.tables.sources import files_of

    sources = [path for table in project.config.tables.values() for path in files_of(table.source, project.folder)]
    output.check_destination(out, [new, *filter(None, [candidates]), *sources])
    asked, supplied = NewFile(new, encoding, sheet), candidates and NewFile(candidates, encoding)
    misplaced = (
        {"--top": top, "--candidates": candidates} if project.config.task == "price" else {"--offer": offer or None}
    )
    for option in (option for option, given in misplaced.items() if given is not None):
        raise InputError(f"{option} does not apply to task: {project.config.task}.")
    with display.progress():
        model = recsys.load(config)
        from recsys.price.pricer import Pricer

        if isinstance(model, Pricer):
            rows = output.write(model.stream(asked, offer or ()), out)
        else:
            rows = output.write(model.stream(asked, 10 if top is None else top, supplied), out)
    typer.echo(f"Wrote {count(rows, 'row')} to {out}, from release {model.release}.", err=True)


@app.command()
def lookup(
    config: Config,
    item: Annotated[str, typer.Argument(help="The item's id, or the owner.", metavar="ID", show_default=False)],
    context: Annotated[list[str] | None, typer.Argument(metavar="[CONTEXT=VALUE]...", show_default=False)] = None,
) -> None:
    """Print an item's or an owner's online features, as JSON."""
    given = [pair.partition("=") for pair in context or []]
    for name, equals, _ in given:
        if not equals:
            raise InputError(f'Write "{name}" as CONTEXT=VALUE.')
    features = recsys.load(config).lookup(item, {name: value for name, _, value in given})
    typer.echo(json.dumps(features, indent=2, ensure_ascii=False))


@app.command()
def sql(config: Config) -> None:
    """Print the CASE query that defines the features."""
    from recsys.project import Project

    project = Project.open(config)
    from recsys.features.definition import case_query
    from recsys.schema import Schema
    from recsys.store.workdir import Workdir

    workdir = Workdir.of(project)
    typer.echo(
        case_query(
            project.config.task,
            Schema.of(project.config),
            workdir.live().manifest.decay if workdir.state.live else None,
        )
    )


@app.command()
def verify(
    config: Config, sample: Annotated[int, typer.Option(help="How many pairs to run the CASE query on.")] = 2_000
) -> None:
    """Compare the CASE query, the offline store and the online store."""
    with display.progress():
        comparisons = recsys.verify(config, sample=sample)
    display.comparisons(comparisons)
    raise typer.Exit(int(any(each.differences for each in comparisons)))


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(help="Where to write it.", metavar="[DIR]")] = Path("demo"),
    interactions: Annotated[
        int,
        typer.Option(
            min=1_000,
            max=10_000_000,
            help="The size of the freelance marketplace. The others have a fifth as many rows.",
        ),
    ] = 40_000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write simulated freelance jobs, salaries and rentals with their configs, and run them."""
    from recsys.simulate.demo import DEMOS, write_demos

    write_demos(folder, interactions, seed)
    for each in DEMOS:
        place = folder / each.folder
        typer.echo(f"\nSimulated {each.subject}, in {place}", err=True)
        run(place / "recsys.yaml")
        score(place / "recsys.yaml", place / f"{each.new}.csv", place / each.result)


app.add_typer(operations.app)
