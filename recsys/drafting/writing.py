"""Picks the task, drafts its config, and tries it on the files."""

from collections.abc import Sequence
from pathlib import Path

from recsys.config import PriceConfig, Source
from recsys.drafting import clues
from recsys.drafting.draft import Draft
from recsys.drafting.prices import draft_prices, likely_values
from recsys.drafting.ranking import draft_ranking
from recsys.drafting.roles import keys_of
from recsys.drafting.survey import Survey
from recsys.errors import InputError
from recsys.progress import stage
from recsys.project import Project
from recsys.tables.history import read_history
from recsys.tables.records import read_records


def write_config(sources: Sequence[Source], out: Path, task: str | None, value: str | None) -> tuple[Draft, str | None]:
    """Returns the draft and, if it does not run as it is, why."""
    if out.is_dir() or (out.exists() and out.stat().st_size):
        raise InputError(f"{out} exists. Name another file with --out.")
    with stage("Reading the files"):
        draft = _drafted([Survey.of(each) for each in sources], out.parent, task or ("price" if value else None), value)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(draft.text, "utf-8")
    with stage("Trying the config"):
        return draft, _obstacle(out)


def _drafted(surveys: Sequence[Survey], folder: Path, task: str | None, value: str | None) -> Draft:
    if len({frozenset(each.name for each in survey.columns) for survey in surveys}) < len(surveys):
        raise InputError("Some of these files have the same columns. Give them as one quoted pattern: 'sales/*.csv'.")
    draft = Draft(folder)
    if (task or _task(surveys)) == "rank":
        draft_ranking(draft, surveys)
    elif len(surveys) > 1:
        raise InputError("Prices come from one table. Give one file, after joining any others to it.")
    else:
        draft_prices(draft, surveys[0], value)
    return draft


def _task(surveys: Sequence[Survey]) -> str:
    if len(surveys) > 1:
        return "rank"
    names = [each.name for each in keys_of(surveys[0])]
    is_asked = any(
        (clues.USER.hits(name) and not clues.OWNER.hits(name)) or (clues.REQUEST.hits(name) and clues.KEY.hits(name))
        for name in names
    )
    return "rank" if len(names) > 1 and (is_asked or not likely_values(surveys[0])) else "price"


def _obstacle(path: Path) -> str | None:
    try:
        project = Project.open(path)
        if isinstance(project.config, PriceConfig):
            read_records(project.config, project.folder)
        else:
            read_history(project.config, project.folder)
    except InputError as error:
        return str(error)
    return None
