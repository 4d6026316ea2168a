"""The `client` part of the configuration, checked and put in kafka-python's terms."""

from difflib import get_close_matches
from importlib.util import find_spec
from typing import Any

import msgspec
from kafka import KafkaConsumer, KafkaProducer

from shoal.connectors.kafka.oauth import OAuth, Tokens
from shoal.errors import ShoalError

# The guarantees rest on these, so `client` may not set them.
_RESERVED = {
    *("bootstrap_servers", "group_id", "enable_auto_commit", "auto_offset_reset"),
    *("isolation_level", "transactional_id", "enable_idempotence", "acks", "retries"),
    *("allow_auto_create_topics", "kafka_client"),
}

# These take Python objects, which a configuration cannot give. Some have a way that it can.
_OBJECTS = {
    **dict.fromkeys(("key_deserializer", "value_deserializer"), "; see source.format"),
    "sasl_oauth_token_provider": "; give client.oauth",
    "ssl_context": "; give client.ssl_cafile",
    **dict.fromkeys(("key_serializer", "value_serializer", "partitioner", "selector"), ""),
    **dict.fromkeys(("metric_reporters", "partition_assignment_strategy"), ""),
    "default_offset_commit_callback": "",
}

# The packages that some SASL mechanisms need.
_NEEDS = {"AWS_MSK_IAM": "botocore", "GSSAPI": "gssapi"}


def checked(client: dict[str, Any]) -> dict[str, Any]:
    known = KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG
    settings: dict[str, Any] = {}
    for name, value in client.items():
        if name == "oauth":
            settings["sasl_oauth_token_provider"] = Tokens(_converted(name, value, OAuth))
        elif name in _RESERVED:
            raise ShoalError(f"client.{name} cannot be set: shoal sets it itself")
        elif name in _OBJECTS:
            raise ShoalError(f"client.{name} cannot be set: it takes an object{_OBJECTS[name]}")
        elif name not in known:
            hint = "".join(f"; did you mean {n}?" for n in get_close_matches(name, known, 1))
            raise ShoalError(f"client.{name} is not a setting of kafka-python{hint}")
        else:  # A value from the environment is text.
            kind = type(known[name])
            settings[name] = _converted(name, value, kind) if kind in (int, bool) else value
    if "oauth" in client:
        settings.setdefault("sasl_mechanism", "OAUTHBEARER")
    mechanism = str(settings.get("sasl_mechanism"))
    if (mechanism == "OAUTHBEARER") != ("oauth" in client):
        raise ShoalError("client.oauth and the sasl_mechanism OAUTHBEARER go together")
    if mechanism in _NEEDS and not find_spec(_NEEDS[mechanism]):
        raise ShoalError(f"{mechanism} needs a package: pip install {_NEEDS[mechanism]}")
    return settings


def _converted(name: str, value: Any, kind: Any) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ShoalError(f"client.{name}: {error}") from None
