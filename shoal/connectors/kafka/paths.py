"""Values out of decoded messages, by name or by a path such as `call.caller.id`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypedDict

import msgspec

Getter = Callable[[dict[str, Any]], Any]


def json_reader(names: Iterable[str], **types: Any) -> Callable[[bytes], dict[str, Any]]:
    """Reads the members of a JSON object that these paths start with, and skips the others."""
    members = {part: Any for name in names for part in (name, name.partition(".")[0])} | types
    return msgspec.json.Decoder(TypedDict("Message", members, total=False)).decode  # type: ignore[operator]


def getter(names: Sequence[str]) -> Getter:
    """Gives the first of these that a message has, or None. A name may itself hold dots."""
    if len(names) == 1 and "." not in names[0]:
        (only,) = names
        return lambda message: message.get(only)
    paths = [path for name in names for path in dict.fromkeys([tuple(name.split(".")), (name,)])]

    def get(message: dict[str, Any]) -> Any:
        for path in paths:
            value: Any = message
            try:
                for part in path:
                    value = value[part]
            except KeyError, TypeError:
                continue
            if value is not None:
                return value
        return None

    return get


def column(messages: list[dict[str, Any]], names: Sequence[str]) -> list[Any]:
    """`getter` over many messages, without a call for each where the first name serves all."""
    if not names:
        return [None] * len(messages)
    *outer, last = names[0].split(".")
    try:
        holders = messages
        for part in outer:
            holders = [holder[part] for holder in holders]
        values = [holder.get(last) for holder in holders]
        if (len(names) == 1 and not outer) or None not in values:
            return values
    except KeyError, TypeError, AttributeError:
        pass
    return list(map(getter(names), messages))
