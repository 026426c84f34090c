"""Where the online store is. Credentials stay in memory: nothing here writes them to a file or a message."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from recsys.config.common import expanded
from recsys.errors import InputError, StoreError

if TYPE_CHECKING:
    from redis import Redis

SERVING_TIMEOUT = 1.0  # seconds
BUILDING_TIMEOUT = 60.0
PASSWORD_VARIABLE = "REDIS_PASSWORD"


@dataclass(frozen=True)
class Address:
    """`url` is None for the SQLite file in the workdir. Workdirs that share a Redis differ in `project`."""

    project: str
    url: str | None = field(repr=False)

    def settings(self, timeout: float) -> dict[str, str]:
        """Feast's `online_store`. A Redis that is down is reported at once, and not retried."""
        return self._settings(socket_timeout=timeout, socket_connect_timeout=timeout, retry=None)

    @property
    def shareable(self) -> dict[str, str]:
        """The same for `feature_store.yaml`, from which Feast expands variables."""
        return self._settings(
            **({"password": f"${{{PASSWORD_VARIABLE}}}"} if self.url and "password" in self._parts else {})
        )

    def client(self) -> "Redis":
        from redis import Redis

        return Redis(**self._parts, socket_timeout=BUILDING_TIMEOUT, socket_connect_timeout=SERVING_TIMEOUT, retry=None)  # type: ignore[arg-type]

    def _settings(self, **more: Any) -> dict[str, str]:
        if self.url is None:
            return {"type": "sqlite", "path": "online.db"}
        parts = self._parts | more
        place = f"{parts.pop('host')}:{parts.pop('port')}"
        options = [f"{name}={json.dumps(value)}".replace(",", r"\u002c") for name, value in parts.items()]
        return {"type": "redis", "connection_string": ",".join([place, *options])}

    @property
    def _parts(self) -> dict[str, Any]:
        from redis.connection import parse_url

        url = expanded(str(self.url), "store.online")
        try:
            parts: dict[str, Any] = dict(parse_url(url))
        except ValueError:
            raise InputError(
                "store.online is not a Redis URL. Write it like redis://:password@localhost:6379/0, "
                "with any of / ? # @ $ in the password percent-encoded."
            ) from None
        is_secure = parts.pop("connection_class", None) is not None
        return {"host": "localhost", "port": 6379, "ssl": is_secure} | parts


SQLITE = Address("recsys", None)


@contextmanager
def reaching_the_store() -> Iterator[None]:
    from redis import RedisError

    try:
        yield
    except (RedisError, sqlite3.OperationalError) as error:
        raise StoreError(f"The online store failed: {error}") from None
