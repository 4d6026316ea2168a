"""Reading the configuration file, with messages that name the key at fault."""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
import yaml

from shoal.connectors.kafka.settings import Section
from shoal.daemon.schema import Config, check
from shoal.errors import ShoalError

_VARIABLE = re.compile(r"\$\$(?=\{)|\$\{(\w+)(?::-([^}]*))?\}")


def load(path: str | os.PathLike[str]) -> Config:
    """Read a configuration file. No message shows a line of it, which might hold a secret."""
    try:
        return parse(yaml.load(Path(path).read_bytes(), _Loader))
    except OSError as error:
        raise ShoalError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ShoalError(f"{path}{line}: {error.problem}") from None
    except (ShoalError, yaml.YAMLError) as error:
        raise ShoalError(f"{path}: {error}") from None


def parse(document: Any) -> Config:
    """Check a loaded document, after replacing `${NAME}` and `${NAME:-default}` in its values."""
    document = _substituted({} if document is None else document)
    try:
        config = msgspec.convert(document, Config, strict=False)
    except msgspec.ValidationError as error:
        raise ShoalError(_explain(str(error), document)) from None
    check(config)
    return config


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, where YAML would keep the last in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"{key.value} is given twice", key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _substituted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _substituted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_substituted(item) for item in value]
    return _VARIABLE.sub(_variable, value) if isinstance(value, str) else value


def _variable(match: re.Match[str]) -> str:
    name, default = match.groups()
    if name is None:
        return "$"
    value = os.environ.get(name) or default
    if value is None:
        raise ShoalError(f"the environment variable {name} is not set")
    return value


def _explain(message: str, document: Any) -> str:
    """Put msgspec's complaint in terms of keys, with the key or type that was probably meant."""
    problem, _, where = message.partition(" - at `$")
    path = [part for part in where.rstrip("`").split(".") if part]
    if field := re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", problem):
        key = ".".join([*path, field[2]])
        if field[1] == "missing required" and field[2] != "type":
            return f"{key} is missing"
        if field[2] == "type" and field[1] == "missing required":
            return f"{key} is missing: choose from {', '.join(_kinds(Config, path[0]))}"
        known = _keys_at(path, document)
        close = get_close_matches(field[2], known, 1)
        hint = f"did you mean {close[0]}?" if close else f"the keys there are {', '.join(known)}"
        return f"unknown key {key}; {hint}"
    if path[1:] == ["type"]:
        problem += f"; choose from {', '.join(_kinds(Config, path[0]))}"
    return f"{'.'.join(path) or 'the configuration'}: {problem}"


def _kinds(section: Any, key: str) -> dict[Any, Any]:
    """The sections that a key may hold, by their `type`."""
    (kind,) = (field.type for field in msgspec.structs.fields(section) if field.name == key)
    choices = getattr(kind, "__args__", [kind])
    sections = [each for each in choices if isinstance(each, type) and issubclass(each, Section)]
    return {each.__struct_config__.tag: each for each in sections}


def _keys_at(path: list[str], document: Any) -> list[str]:
    section: Any = Config
    for key in path:
        kinds, document = _kinds(section, key), document[key]
        section = kinds.get(None) or kinds[document["type"]]
    return list(section.__struct_fields__)
