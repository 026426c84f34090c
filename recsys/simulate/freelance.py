"""A simulated freelance marketplace.

Each freelancer has a trade, a home region, a liking for jobs of a certain size, and a skill that differs by type of
work. They apply mostly within their trade, and the better skill at the better bid tends to be hired. Activity is
skewed, people join and leave throughout, and hires and ratings come days after the application.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys.arrays import Floats, Ints, as_lists, offsets, paired, unpaired
from recsys.config import DAY

TYPES_OF_WORK = (
    "photography", "logo design", "copywriting", "translation", "web development", "mobile apps",
    "data analysis", "video editing", "bookkeeping", "voice acting", "illustration", "marketing",
)  # fmt: skip
REGIONS = ("north", "south", "east", "west", "centre", "islands")
SKILLS_A_TYPE = 6
APPLICANTS = 8
START = np.datetime64("2024-01-01", "us").astype(np.int64)
DAYS = 730
_ADJECTIVES = ("urgent", "small", "ongoing", "careful", "creative", "simple", "large", "seasonal")


@dataclass(frozen=True)
class Marketplace:
    jobs: pa.Table
    applications: pa.Table
    freelancers: pa.Table
    new_jobs: pa.Table  # posted after the history ends
    skill: Floats  # the truth, of shape (freelancers, types of work); a freelancer's id is their row


@dataclass(frozen=True)
class _People:
    trade: Ints
    sideline: Ints
    niche: Ints
    region: Ints
    size: Floats
    activity: Floats
    joined: Floats  # in days
    left: Floats
    skill: Floats


@dataclass(frozen=True)
class _Jobs:
    day: Floats
    client: Ints
    work: Ints
    niche: Ints
    region: Ints
    size: Floats


def simulate(interactions: int = 40_000, seed: int = 0, freelancers: int | None = None) -> Marketplace:
    """A marketplace with about this many applications."""
    random = np.random.default_rng(seed)
    people = _people(random, freelancers or max(interactions // 40, 200))
    count, upcoming = max(interactions // APPLICANTS, 1), 50
    jobs = _jobs(random, count, upcoming)
    job, person = _applicants(random, people, jobs, count, interactions)
    table = _job_table(random, jobs)
    freelancer_table = pa.table(
        {
            "freelancer_id": np.arange(len(people.trade)),
            "joined_at": _times(people.joined),
            "region": pa.array(REGIONS).take(people.region),
            "skills": as_lists(
                np.arange(len(people.trade)), _skill_names(people.trade, people.niche), len(people.trade)
            ),
        }
    )
    applications = _outcomes(random, people, jobs, job, person)
    return Marketplace(table.slice(0, count), applications, freelancer_table, table.slice(count), people.skill)


def _skewed(random: np.random.Generator, kinds: int, draws: int, exponent: float) -> Ints:
    weights = np.arange(1, kinds + 1) ** -exponent
    return random.choice(kinds, draws, p=weights / weights.sum())


def _people(random: np.random.Generator, count: int) -> _People:
    trade = _skewed(random, len(TYPES_OF_WORK), count, 0.5)
    skill = 0.5 * random.normal(size=(count, 1)) + 0.8 * random.normal(size=(count, len(TYPES_OF_WORK)))
    skill[np.arange(count), trade] += 0.7
    joined = np.where(random.random(count) < 0.5, -1.0, random.uniform(0, DAYS, count))
    return _People(
        trade=trade,
        sideline=random.integers(len(TYPES_OF_WORK), size=count),
        niche=random.integers(SKILLS_A_TYPE, size=count),
        region=_skewed(random, len(REGIONS), count, 0.5),
        size=random.normal(size=count),
        activity=random.lognormal(0, 1.2, count),
        joined=joined,
        left=joined + random.exponential(2 * DAYS, count),
        skill=skill,
    )


def _jobs(random: np.random.Generator, count: int, upcoming: int) -> _Jobs:
    total, clients = count + upcoming, max(count // 6, 10)
    client = _skewed(random, clients, total, 0.6)
    usual = _skewed(random, len(TYPES_OF_WORK), clients, 0.5)
    return _Jobs(
        day=np.r_[np.sort(random.uniform(0, DAYS, count)), DAYS + np.sort(random.uniform(0.1, 2, upcoming))],
        client=client,
        work=np.where(random.random(total) < 0.6, usual[client], _skewed(random, len(TYPES_OF_WORK), total, 0.5)),
        niche=random.integers(SKILLS_A_TYPE, size=total),
        region=_skewed(random, len(REGIONS), clients, 0.5)[client],
        size=random.normal(size=total),
    )


def _applicants(
    random: np.random.Generator, people: _People, jobs: _Jobs, count: int, wanted: int
) -> tuple[Ints, Ints]:
    """Each job is seen by freelancers drawn by their activity in its type of work; those whom it suits apply."""
    job = np.repeat(np.arange(count), random.poisson(4 * APPLICANTS, count) + 1).astype(np.int32)
    person = np.empty_like(job)
    work = jobs.work.astype(np.int8)[job]
    for kind in range(len(TYPES_OF_WORK)):
        pull = people.activity * (0.01 + (people.trade == kind) + 0.3 * (people.sideline == kind))
        person[work == kind] = random.choice(len(pull), np.count_nonzero(work == kind), p=pull / pull.sum())
    pairs = np.unique(paired(job, person))
    appeal = np.concatenate(
        [_appeal(random, people, jobs, part) for part in np.array_split(pairs, len(pairs) // 10**6 + 1)]
    )
    least = np.partition(appeal, -wanted)[-wanted] if wanted < len(appeal) else -np.inf
    return unpaired(pairs[(appeal >= least) & np.isfinite(appeal)])


def _appeal(random: np.random.Generator, people: _People, jobs: _Jobs, pairs: Ints) -> Floats:
    job, person = unpaired(pairs)
    appeal = (
        1.5 * (people.region[person] == jobs.region[job])
        + 1.5 * (people.niche[person] == jobs.niche[job])
        - 0.4 * (people.size[person] - jobs.size[job]) ** 2
        + random.gumbel(size=len(job))
    )
    is_present = (people.joined[person] < jobs.day[job]) & (jobs.day[job] < people.left[person])
    return np.where(is_present, appeal, -np.inf).astype(np.float32)


def _outcomes(random: np.random.Generator, people: _People, jobs: _Jobs, job: Ints, person: Ints) -> pa.Table:
    rows, count = len(job), len(jobs.day)
    skill, markup = people.skill[person, jobs.work[job]], random.normal(0, 0.2, rows)
    merit = 1.5 * skill - 3 * markup + random.gumbel(size=rows)
    starts = offsets(job, count)
    best = np.full(count, np.inf)
    best[np.diff(starts) > 0] = np.maximum.reduceat(merit, starts[:-1][np.diff(starts) > 0])

    applied = jobs.day[job] + random.uniform(0.01, 3, rows)
    decided = (jobs.day + 3 + random.exponential(4, count))[job]
    completed = decided + 2 + random.exponential(15, rows)
    hired = (merit == best[job]) & (random.random(count) < 0.85)[job] & (decided < DAYS)
    unrated = ~hired | (completed >= DAYS)
    table = pa.table(
        {
            "job_id": job,
            "freelancer_id": person,
            "applied_at": _times(applied),
            "bid": np.round(_budget(jobs)[job] * np.exp(markup)),
            "messaged": merit > best[job] - 1.5,
            "hired": hired,
            "hired_at": _times(decided, ~hired),
            "rating": pa.array(np.clip(np.round(3.2 + 0.7 * skill + random.normal(0, 0.5, rows)), 1, 5), mask=unrated),
            "completed_at": _times(completed, unrated),
        }
    )
    return table.filter(applied < DAYS)


def _budget(jobs: _Jobs) -> Floats:
    return np.round(400 * np.exp(0.8 * jobs.size), -1) + 10


def _times(days: Floats, unknown: np.ndarray | None = None) -> pa.Array:
    return pa.array(START + (days * 86_400).astype(np.int64) * (DAY // 86_400), pa.timestamp("us"), mask=unknown)


def _skill_names(work: Ints, niche: Ints) -> pa.Array:
    names = [f"{kind.split()[0]}{number + 1}" for kind in TYPES_OF_WORK for number in range(SKILLS_A_TYPE)]
    return pa.array(names).take(work * SKILLS_A_TYPE + niche)


def _job_table(random: np.random.Generator, jobs: _Jobs) -> pa.Table:
    count = len(jobs.day)
    owner = np.r_[np.arange(count), np.flatnonzero(random.random(count) < 0.5)]
    niche = np.r_[jobs.niche, (jobs.niche[owner[count:]] + random.integers(1, SKILLS_A_TYPE, len(owner) - count))]
    order = np.argsort(owner, kind="stable")
    skills = _skill_names(jobs.work[owner], niche % SKILLS_A_TYPE).take(order)
    titles = pa.array([f"{adjective} {kind} job" for kind in TYPES_OF_WORK for adjective in _ADJECTIVES])
    return pa.table(
        {
            "job_id": np.arange(count),
            "posted_at": _times(jobs.day),
            "client_id": jobs.client,
            "type_of_work": pa.array(TYPES_OF_WORK).take(jobs.work),
            "skills": as_lists(owner[order], skills, count),
            "region": pa.array(REGIONS).take(jobs.region),
            "budget": _budget(jobs),
            "title": titles.take(jobs.work * len(_ADJECTIVES) + random.integers(len(_ADJECTIVES), size=count)),
        }
    )
