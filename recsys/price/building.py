"""Fills a release's folder for `task: price`."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from recsys.arrays import Mask, floats, times
from recsys.config import PriceConfig
from recsys.errors import InputError
from recsys.evaluation.details import Details
from recsys.evaluation.drift import Mix, latest
from recsys.evaluation.prices import TenureFindings
from recsys.evaluation.report import Built, PriceReport
from recsys.features.catalogue import write_item_ids
from recsys.features.keys import Vocabulary
from recsys.features.measures import Decay, PriceMeasures
from recsys.features.totals import with_recent, write_totals
from recsys.price import cautions
from recsys.price.judging import MIN_TO_LEARN_FROM, Judged, Trial
from recsys.price.layers import Layers
from recsys.price.ledger import past_of, soundness
from recsys.price.market import levels_of
from recsys.price.peers import refresh_peers
from recsys.price.tenure import MIN_ENDED, train_tenure
from recsys.price.training import Fit, fit_layers
from recsys.progress import stage
from recsys.project import Project
from recsys.schema import Schema
from recsys.store.releases import Manifest, Release
from recsys.store.workdir import Workdir
from recsys.tables.history import Past
from recsys.tables.new import show_time
from recsys.tables.records import Records, read_records

_NO_DECAY = Decay(short=10**15, long=10**15, origin=0)


def train(project: Project[PriceConfig], as_of: int | None, workdir: Workdir, folder: Path) -> Built:
    config, read = project.config, _read(project, as_of)
    if len(read.table) < MIN_TO_LEARN_FROM:
        problem = f"It takes {MIN_TO_LEARN_FROM} records to learn from, and the source has {len(read.table)}."
        raise InputError("\n".join([problem, *read.notes]))
    manifest = manifest_for(read, config, folder)
    measures = PriceMeasures(manifest.decay)
    with stage("Training and judging on later records and unseen owners"):
        judged = _judge(read, config, measures, workdir, folder / "trial")
        splits = {name: each.split for name, each in judged.items()}
    with stage("Refitting on all data"):
        fit = fit_layers(
            read.table, read.cutoff, config, manifest.vocabulary, measures, workdir, folder, for_any_time=True
        )
        fit.layers.save(folder / "models")
        write_item_ids(folder, fit.ledger.owners.known)
    tenure = _train_tenure(fit, folder) if config.tenure else None
    notes = cautions.about_columns(read.table, config) + cautions.about_models(read.table, fit.layers, splits, config)
    if config.tenure and tenure is None:
        notes.append(f"No tenure model was trained, since fewer than {MIN_ENDED} have left.")
    report = _report(folder, read, fit.is_sound, config)
    report = report.model_copy(update={"splits": splits, "tenure": tenure, "notes": report.notes + notes})
    if judged:
        report = report.with_details(evidence=next(iter(judged.values())).evidence())
    return Built(Release(folder, manifest), report, latest(read.table.filter(fit.is_sound)))


def refresh(project: Project[PriceConfig], as_of: int | None, live: Release, folder: Path) -> Built:
    """The market stays as it is. Owners' totals take in the new records, as residuals against it."""
    config, read = project.config, _read(project, as_of)
    read = replace(read, cutoff=max(read.cutoff, live.manifest.trained_until))  # rows may have been lost
    release = Release(folder, live.manifest.refreshed(folder, config, read))
    shutil.copytree(live.folder / "models", folder / "models")
    with stage("Building running totals"):
        past, is_sound, limit = _against_the_market(release, read)
        if np.count_nonzero(np.abs(floats(past.interactions["residual"])) <= limit) <= len(is_sound) / 2:
            raise InputError(
                f'Most values of "{config.records.value}" are far from the market of {live.name}.\n'
                "If the unit has changed, train on the new one with: recsys run CONFIG"
            )
        checkpoints = with_recent([], times(past.interactions["time"]))
        write_totals(past, release.schema, release.manifest.vocabulary, release.measures, folder, checkpoints, True)
        write_item_ids(folder, past.item_ids)
    if (folder / "models" / "towers.safetensors").exists() and len(past.item_ids):
        with stage("Computing vectors"):
            refresh_peers(past, config, release.manifest.vocabulary, live, folder)
    return Built(release, _report(folder, read, is_sound, config), latest(read.table.filter(is_sound)))


def history_of(release: Release, config: PriceConfig, folder: Path) -> Past:
    """What the sources say that the release's totals should hold."""
    return _against_the_market(release, read_records(config, folder, release.manifest.cutoff))[0]


def manifest_for(read: Records, config: PriceConfig, folder: Path) -> Manifest:
    decay = Decay.fit(times(read.table["time"]), read.cutoff, config.features) if config.records.time else _NO_DECAY
    return Manifest.of(
        folder, config, read, Vocabulary.fit(Schema.of(config).given, read.table.sample(), config.features), decay
    )


def _read(project: Project[PriceConfig], as_of: int | None) -> Records:
    with stage("Reading the source"):
        return read_records(project.config, project.folder, as_of)


def _judge(
    read: Records, config: PriceConfig, measures: PriceMeasures, workdir: Workdir, folder: Path
) -> dict[str, Judged]:
    if (trial := Trial.run(read, config, measures, workdir, folder)) is None:
        return {}
    judged = {name: each for name in trial.held_out if len((each := trial.judged(name)).actual)}
    shutil.rmtree(folder)
    return judged


def _train_tenure(fit: Fit, folder: Path) -> TenureFindings | None:
    is_sound = fit.is_sound
    with stage("Training and judging the tenure model"):
        trained = train_tenure(
            fit.records.filter(is_sound), fit.residual[is_sound], fit.group[is_sound], fit.ledger.config
        )
    if trained is None:
        return None
    trained[0].save(folder / "models" / "tenure")
    return trained[1]


def _against_the_market(release: Release, read: Records) -> tuple[Past, Mask, float]:
    config, records = release.manifest.config, read.table
    layers = Layers.open(release.folder / "models", config)
    residual = levels_of(records, config) - layers.market.blind_levels(records)[1]
    is_sound = soundness(records, residual, layers.absurd_beyond)
    return past_of(records, residual, is_sound, read.cutoff, config), is_sound, layers.absurd_beyond


def _report(folder: Path, read: Records, is_sound: Mask, config: PriceConfig) -> PriceReport:
    recent = latest(read.table)
    mixes = [Mix.of(each.name, recent[each.column], each.kind) for each in Schema.of(config).given]
    return PriceReport(
        release=folder.name,
        trained_in=folder.name,
        sources=read.accounts,
        values_read=len(read.table),
        value_sum=floats(read.table["value"]).sum(),
        details=Details(mixes=[Mix.of(config.records.value, recent["value"], "number"), *mixes]),
        cutoff=show_time(read.cutoff, config),
        records=int(is_sound.sum()),
        owners=len(read.table.select(["owner"]).filter(is_sound).distinct("owner")),
        notes=read.notes + cautions.about_values(read.table, is_sound, config),
    )
