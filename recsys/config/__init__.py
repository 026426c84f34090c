"""Every option, declared once. `docs/config.md` is the reference for users."""

from typing import TypeVar

from recsys.config.common import DAY, STEP, Column, Embeddings, Features, Kind, Source, Table, microseconds
from recsys.config.price import PriceConfig
from recsys.config.rank import Feedback, Items, RankConfig, RankerSettings

Config = RankConfig | PriceConfig
AnyConfig = TypeVar("AnyConfig", bound=Config)
TASKS: dict[str, type[Config]] = {"rank": RankConfig, "price": PriceConfig}

__all__ = [
    "DAY",
    "STEP",
    "TASKS",
    "AnyConfig",
    "Column",
    "Config",
    "Embeddings",
    "Features",
    "Feedback",
    "Items",
    "Kind",
    "PriceConfig",
    "RankConfig",
    "RankerSettings",
    "Source",
    "Table",
    "microseconds",
]
