"""Which release is live and which are retained. Each change gives a new state."""

from datetime import datetime

from pydantic import BaseModel

from recsys.errors import InputError
from recsys.store.stamped import FORMAT


class Experiment(BaseModel, frozen=True):
    """`release` answers `share` of the users, and the live one the rest. `name` salts the hash that picks."""

    format: int = FORMAT
    name: str
    control: str
    release: str
    share: float
    started_at: datetime


class State(BaseModel, frozen=True):
    format: int = FORMAT
    live: str | None = None
    retained: list[str] = []  # oldest first
    earlier: list[str] = []  # what rollbacks return to, the next one last
    experiment: Experiment | None = None

    @property
    def served(self) -> list[str]:
        """The live release, and then any other that is being tested."""
        return list(dict.fromkeys(filter(None, [self.live, self.experiment.release if self.experiment else None])))

    def with_release(self, name: str) -> "State":
        return self.model_copy(update={"retained": [*self.retained, name]})

    def with_live(self, name: str) -> "State":
        self.require(name)
        earlier = [each for each in (*self.earlier, self.live) if each and each != name]
        return self.model_copy(update={"live": name, "earlier": earlier})

    def without(self, name: str) -> "State":
        lists = {key: [each for each in getattr(self, key) if each != name] for key in ("retained", "earlier")}
        ending = {"experiment": None} if name in self.served else {}
        return self.model_copy(update=lists | ending | {"live": None if name == self.live else self.live})

    def rolled_back(self) -> "State":
        if not self.earlier:
            raise InputError(
                f"No retained release was live before {self.live or 'now'}.\n"
                "List them with recsys releases, and choose one with recsys promote."
            )
        return self.model_copy(update={"live": self.earlier[-1], "earlier": self.earlier[:-1]})

    def with_experiment(self, experiment: Experiment | None) -> "State":
        return self.model_copy(update={"experiment": experiment})

    def pruned(self, keep: int, before: "State") -> "State":
        """The newest, and beyond `keep` any that servers or a rollback may need."""
        kept = {self.retained[-1], *self.served, *before.served, *self.earlier[-1:]}
        kept |= set([name for name in reversed(self.retained) if name not in kept][: max(keep - len(kept), 0)])
        return self.model_copy(
            update={key: [name for name in getattr(self, key) if name in kept] for key in ("retained", "earlier")}
        )

    def require(self, name: str) -> None:
        if name not in self.retained:
            raise InputError(
                f'There is no release "{name}". Those retained are: {", ".join(self.retained) or "(none)"}.'
            )
