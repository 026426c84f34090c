"""Joins an experiment's exposures to what the sources say came of them."""

import numpy as np
import pyarrow as pa
from pydantic import BaseModel
from scipy import stats

from recsys.arrays import Floats, Ints, Mask, floats, times, whole
from recsys.config import DAY, PriceConfig, RankConfig
from recsys.database import query, render
from recsys.errors import InputError
from recsys.evaluation.metrics import Estimate, estimate
from recsys.experiments.exposures import first_exposures
from recsys.project import Project
from recsys.schema import Schema
from recsys.store.stamped import read_stamped
from recsys.store.state import Experiment
from recsys.store.workdir import Workdir
from recsys.tables.history import read_history
from recsys.tables.records import read_records

MIN_UNITS = 30
"""On each side, below which an interval is not to be trusted."""

SPLIT_ALARM = 0.001


class Lift(BaseModel, frozen=True):
    """Intervals count each user once. `difference` is the treatment less the control."""

    measure: str
    control: Estimate
    treatment: Estimate
    difference: Estimate

    @classmethod
    def of(cls, measure: str, total: Floats, weight: Floats, unit: Ints, is_treated: Mask) -> "Lift | None":
        """Of `total` over `weight`. None while a side has nothing to measure."""
        if not (weight[is_treated].any() and weight[~is_treated].any()):
            return None
        control, treatment = (_ratio(total[side], weight[side], unit[side]) for side in (~is_treated, is_treated))
        is_known = min(len(np.unique(unit[side & (weight > 0)])) for side in (~is_treated, is_treated)) >= MIN_UNITS
        margin = float(np.hypot(control.margin or 0, treatment.margin or 0)) if is_known else None
        return cls(
            measure=measure,
            control=control,
            treatment=treatment,
            difference=Estimate(value=treatment.value - control.value, margin=margin),
        )

    @property
    def is_significant(self) -> bool:
        return self.difference.margin is not None and abs(self.difference.value) > self.difference.margin

    @property
    def verdict(self) -> str:
        if self.difference.margin is None:
            return f"{self.measure}: too early to say, with under {MIN_UNITS} users on a side."
        scale, form = (abs(self.control.value), ".1%") if self.control.value else (1, ".3g")
        lift = f"{self.difference.value / scale:+{form}} ±{self.difference.margin / scale:{form}}"
        finding = f"{'higher' if self.difference.value > 0 else 'lower'} with the treatment"
        return f"{self.measure}: {finding if self.is_significant else 'no clear difference'} ({lift})."


def _ratio(total: Floats, weight: Floats, unit: Ints) -> Estimate:
    value = float(total.sum() / weight.sum())
    return estimate(value, np.bincount(np.unique(unit, return_inverse=True)[1], total - value * weight) / weight.sum())


class ExperimentReport(BaseModel, frozen=True):
    experiment: Experiment
    is_running: bool
    control_users: int
    treatment_users: int
    split_p_value: float  # of the two counts, given the share
    lifts: list[Lift]

    @property
    def is_split_sound(self) -> bool:
        return self.split_p_value >= SPLIT_ALARM


def report(project: Project) -> ExperimentReport:
    """On the experiment that is running, or else on the last."""
    workdir = Workdir.of(project)
    running = workdir.state.experiment
    if not (paths := sorted(workdir.root.glob(f"experiments/{running.name if running else '*'}/experiment.json"))):
        raise InputError("There has been no experiment. Start one with: recsys experiment CONFIG start RELEASE")
    experiment, config = Experiment.model_validate(read_stamped(paths[-1])), project.config
    if not any(paths[-1].parent.glob("*.jsonl")):
        return ExperimentReport(
            experiment=experiment,
            is_running=bool(running),
            control_users=0,
            treatment_users=0,
            split_p_value=1,
            lifts=[],
        )
    outcomes = _records(config, project) if isinstance(config, PriceConfig) else _successes(config, project)
    return compare(experiment, bool(running), first_exposures(paths[-1].parent), outcomes, config)


def compare(
    experiment: Experiment, is_running: bool, exposures: pa.Table, outcomes: pa.Table, config: PriceConfig | RankConfig
) -> ExperimentReport:
    joined = query(
        render("outcomes", day=DAY * (config.task == "rank" and config.time_kind == "date")),
        exposures=exposures,
        outcomes=outcomes,
    )
    unit, is_treated = whole(joined["unit"]).dictionary_encode().indices.to_numpy(), joined["is_treated"].to_numpy()
    number, total, each = floats(joined["outcomes"]), floats(joined["total"]), np.ones(len(joined))
    by_user, by_request = ("an owner", "an id") if isinstance(config, PriceConfig) else ("a user", "a request")
    per = " or ".join(
        name for name, is_user in ((by_user, True), (by_request, False)) if is_user in joined["is_user"].to_numpy()
    )
    if isinstance(config, PriceConfig):
        measures = {f"New records for {per}": (number, each), f"Mean {config.records.value}": (total, number)}
    else:
        measures = {f"{config.target[0] if config.target else 'Interactions'} for {per}": (number, each)}
    control, treatment = (len(np.unique(unit[side])) for side in (~is_treated, is_treated))
    return ExperimentReport(
        experiment=experiment,
        is_running=is_running,
        control_users=control,
        treatment_users=treatment,
        split_p_value=stats.binomtest(treatment, control + treatment, experiment.share).pvalue if len(unit) else 1,
        lifts=[lift for name, sums in measures.items() if (lift := Lift.of(name, *sums, unit, is_treated))],
    )


def _successes(config: RankConfig, project: Project) -> pa.Table:
    """Whether or not the item had been recommended: only that compares the two sides fairly."""
    history, schema = read_history(config, project.folder), Schema.of(config)
    successes = history.successes(schema).read()
    requests = history.requests.take(successes["request"].to_numpy())
    nobody = pa.nulls(len(requests), pa.string())
    user, request = (
        requests[schema.user.column] if schema.user else nobody,
        requests["id"] if config.requests else nobody,
    )
    return pa.table(
        {"user": user, "request": request, "time": times(successes["time"]), "value": np.ones(len(requests))}
    )


def _records(config: PriceConfig, project: Project) -> pa.Table:
    if config.records.time is None:
        raise InputError("An experiment's outcomes are the records dated after a quote, so they need records.time.")
    records, thing = read_records(config, project.folder).table, Schema.of(config).user
    request = records[thing.column] if thing else pa.nulls(len(records), pa.string())
    return pa.table(
        {"user": records["owner"], "request": request, "time": times(records["time"]), "value": records["value"]}
    )
