"""The commands. Each imports what it needs, so that help and config errors come at once."""

import json
from pathlib import Path
from typing import Annotated

import typer

import recsys
from recsys.cli import display
from recsys.errors import InputError, count

app = typer.Typer(
    help="Context-aware ranking for marketplaces.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Config = Annotated[Path, typer.Argument(help="The YAML config.", metavar="CONFIG", show_default=False)]
AsOf = Annotated[str | None, typer.Option(help="Use only what was known before this time.", metavar="TIME")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


@app.command()
def run(config: Config, as_of: AsOf = None, as_json: AsJson = False) -> None:
    """Build features, train, evaluate and publish a release."""
    with display.progress():
        report = recsys.run(config, as_of=as_of)
    display.report(report, as_json)


@app.command()
def materialize(config: Config, as_of: AsOf = None, as_json: AsJson = False) -> None:
    """Publish fresh features under the live models."""
    with display.progress():
        report = recsys.materialize(config, as_of=as_of)
    display.report(report, as_json)


@app.command()
def score(
    config: Config,
    new: Annotated[Path, typer.Argument(help="The requests to score.", metavar="NEW", show_default=False)],
    out: Annotated[Path, typer.Option(help="A .csv, .tsv or .parquet file.", metavar="FILE", show_default=False)],
    top: Annotated[int, typer.Option(help="How many items for each request.")] = 10,
    candidates: Annotated[Path | None, typer.Option(help="Rank only these items.", metavar="FILE")] = None,
    encoding: Annotated[str, typer.Option(help="The encoding of NEW and the candidates.")] = "utf-8",
) -> None:
    """Rank items for a file of new requests."""
    from recsys.project import Project
    from recsys.tables import output

    inputs = [new, *filter(None, [candidates]), *Project.open(config).source_paths]
    output.check_destination(out, inputs)
    with display.progress():
        recommender = recsys.load(config)
        rows = output.write(recommender.stream(new, top, candidates, encoding), out)
    typer.echo(f"Wrote {count(rows, 'row')} to {out}, from release {recommender.release}.", err=True)


@app.command()
def lookup(
    config: Config,
    item: Annotated[str, typer.Argument(help="The item's id.", metavar="ID", show_default=False)],
    context: Annotated[list[str] | None, typer.Argument(metavar="[CONTEXT=VALUE]...", show_default=False)] = None,
) -> None:
    """Print an item's online features, as JSON."""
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
    from recsys.store.releases import Workdir

    workdir = Workdir.of(project)
    typer.echo(case_query(Schema.of(project.config), workdir.live().manifest.decay if workdir.state else None))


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
    interactions: Annotated[int, typer.Option(min=1_000, max=10_000_000, help="Its size.")] = 40_000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write a simulated marketplace with its config, and run it."""
    from recsys.simulate.demo import write_demo

    config = write_demo(folder, interactions, seed)
    typer.echo(f"Wrote a simulated freelance marketplace to {folder}.", err=True)
    run(config)
    score(config, folder / "new_jobs.csv", folder / "shortlist.csv")
