"""Fills the page's templates. Everything is escaped, and the page allows no script."""

from functools import cache

import jinja2

from recsys.errors import count, rounded
from recsys.evaluation.report import Report
from recsys.reporting.axes import Axis
from recsys.store.releases import Manifest


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("recsys.reporting", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=count, rounded=rounded, shown=format)
    environment.globals.update(Axis=Axis, labelled=lambda labels: dict(enumerate(labels)))
    return environment


def render_page(report: Report, manifest: Manifest) -> str:
    accounted = {sentence for source in report.sources for sentence in source.sentences}
    return (
        _templates()
        .get_template(f"{report.task}.html")
        .render(
            report=report,
            config=manifest.config,
            built=manifest.created_at,
            warnings=[note for note in report.notes if note not in accounted],
            **dict(report.details),
        )
    )
