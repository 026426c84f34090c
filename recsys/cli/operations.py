"""The commands that serve releases and move between them."""

import json
from enum import StrEnum
from typing import Annotated

import typer

import recsys
from recsys.cli import display
from recsys.cli.arguments import AsJson, Config
from recsys.errors import InputError, count

app = typer.Typer()

Items = Annotated[list[str] | None, typer.Argument(help="Items' ids.", metavar="ID...", show_default=False)]


@app.command()
def serve(
    config: Config,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token in RECSYS_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65_535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes. Give each a core.")] = 1,
    no_auth: Annotated[bool, typer.Option("--no-auth", help="Answer anyone, with no token.")] = False,
) -> None:
    """Serve the live release over HTTP."""
    from recsys.serving.launch import launch

    launch(config, host, port, workers, no_auth)


@app.command()
def releases(config: Config, as_json: AsJson = False) -> None:
    """List the retained releases, with their figures."""
    summaries = recsys.releases(config)
    if as_json:
        typer.echo(json.dumps([each.model_dump(mode="json") for each in summaries], indent=2))
    else:
        display.releases(summaries)


@app.command()
def promote(
    config: Config, release: Annotated[str, typer.Argument(metavar="RELEASE")], as_json: AsJson = False
) -> None:
    """Make a retained release live."""
    with display.progress():
        live = recsys.promote(config, release)
    _say(as_json, f"Release {live} is live.", live=live)


@app.command()
def rollback(config: Config, as_json: AsJson = False) -> None:
    """Go back to the release that was live before, models and features together."""
    with display.progress():
        live = recsys.rollback(config)
    _say(as_json, f"Release {live} is live.", live=live)


@app.command()
def block(config: Config, ids: Items = None, as_json: AsJson = False) -> None:
    """Bar items under every release. With no id, list those that are barred."""
    with display.progress():
        blocked = recsys.block(config, ids or [])
    _say(as_json, f"Blocked: {count(len(blocked), 'item')}." if ids else "\n".join(blocked), blocked=blocked)


@app.command()
def unblock(
    config: Config, ids: Annotated[list[str], typer.Argument(metavar="ID...")], as_json: AsJson = False
) -> None:
    """Let blocked items back in."""
    with display.progress():
        blocked = recsys.unblock(config, ids)
    _say(as_json, f"Still blocked: {count(len(blocked), 'item')}.", blocked=blocked)


class Action(StrEnum):
    start = "start"
    report = "report"
    stop = "stop"


@app.command()
def experiment(
    config: Config,
    action: Annotated[Action, typer.Argument(metavar="start|report|stop", show_default=False)],
    release: Annotated[str | None, typer.Argument(help="The release to start testing.", metavar="[RELEASE]")] = None,
    share: Annotated[float, typer.Option(help="Of the users, for that release.")] = 0.1,
    as_json: AsJson = False,
) -> None:
    """Test a release against the live one."""
    if (action == Action.start) != (release is not None):
        raise InputError("Write it as: recsys experiment CONFIG start RELEASE, or report, or stop.")
    if release is not None:
        started = recsys.start_experiment(config, release, share)
        sentence = f"{release} now answers {100 * share:g}% of users, and {started.control} the rest."
        _say(as_json, sentence, experiment=started.model_dump(mode="json"))
    elif action == Action.stop:
        recsys.stop_experiment(config)
        _say(as_json, "The experiment is stopped. Its report can still be read.", experiment=None)
    elif as_json:
        typer.echo(recsys.experiment_report(config).model_dump_json(indent=2))
    else:
        display.experiment(recsys.experiment_report(config))


def _say(as_json: bool, sentence: str, **facts: object) -> None:
    typer.echo(json.dumps(facts, indent=2, ensure_ascii=False) if as_json else sentence)
