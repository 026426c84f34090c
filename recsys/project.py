"""A config together with the place that it came from."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from recsys.config import TASKS, AnyConfig, Config
from recsys.errors import InputError

ConfigLike = str | os.PathLike[str] | Mapping[str, Any]

MAX_CONFIG_BYTES = 1_000_000


@dataclass(frozen=True)
class Project(Generic[AnyConfig]):
    config: AnyConfig
    path: Path | None  # None for a mapping from Python
    folder: Path  # what the config's paths are relative to

    @staticmethod
    def open(config: ConfigLike) -> "Project":
        if isinstance(config, Mapping):
            return Project(_validate(dict(config), "config"), None, Path.cwd())
        path = Path(config)
        return Project(_validate(_read_yaml(path), path.name), path.absolute(), path.absolute().parent)

    @property
    def workdir(self) -> Path:
        return (self.folder / Path(self.config.workdir).expanduser()).resolve()

    @property
    def identity(self) -> str:
        """What tells this config from another that names the same workdir. It survives moving both together."""
        if self.path is None:
            return f"a Python config for {self.config.subject}"
        return os.path.relpath(self.folder.resolve() / self.path.name, self.workdir)


class _Loader(yaml.SafeLoader):
    """Keys are names, so `no` and `2024` stay text, and a repeated one is a mistake."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f'"{key.value}" is given twice', problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


def _read_yaml(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise InputError(f"{path} is over 1 MB, too large for a config. Give the YAML file, not a table.")
        return yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path.name}{line}: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path.name} is not a YAML file in UTF-8.") from None


def _validate(settings: Any, label: str) -> Config:
    task = settings.get("task") if isinstance(settings, dict) else "rank"
    if not isinstance(task, str) or task not in TASKS:
        found = "this key is required" if task is None else f'"{task}" is not a task'
        raise InputError(f"{label}, task: {found}. Write task: rank or task: price.")
    try:
        return TASKS[task].model_validate(settings)
    except ValidationError as error:
        raise InputError("\n".join(_describe(problem, label) for problem in error.errors()[:10])) from None


def _describe(problem: ErrorDetails, label: str) -> str:
    given = problem["input"]
    shown = f'"{given}"' if isinstance(given, str | int | float) else f"a {type(given).__name__}"
    match problem["type"]:
        case "value_error":
            text = str(problem["ctx"]["error"])
        case "missing":
            text = "this key is required"
        case "model_type" | "dict_type":
            text = f"expected keys and values, but found {'nothing' if given is None else shown}"
        case "too_long" | "too_short":
            text = problem["msg"].lower().replace(" after validation", "")
        case _:
            text = f"{problem['msg'].replace('Input should be', 'expected')}, but found {shown}"
    where = ", ".join(filter(None, [label, ".".join(map(str, problem["loc"]))]))
    return f"{where}: {text}{'' if text.endswith(('.', '?')) else '.'}"
