"""From a configuration to what reads Kafka: in the daemon, or on a shard."""

import gc
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from shoal.cluster.crew import Site
from shoal.connectors.kafka import registry
from shoal.connectors.kafka.cluster import Cluster
from shoal.connectors.kafka.decoding import Reading
from shoal.connectors.kafka.keys import Keys
from shoal.connectors.kafka.reader import COLLECTOR_THRESHOLD, Reader
from shoal.connectors.kafka.source import KafkaSource
from shoal.daemon.schema import Config, KafkaInput, KafkaOutput
from shoal.stream.durations import parse_duration


def cluster_of(source: KafkaInput | None, part: KafkaInput | KafkaOutput) -> Cluster:
    """A sink that names no servers uses the source's, and then its settings too."""
    home = source or KafkaInput(part.topic)
    servers = part.bootstrap_servers or home.bootstrap_servers
    inherited = home.client if servers == home.bootstrap_servers else {}
    return Cluster(servers, inherited | (part.client or {}))


def reading_of(config: Config, source: KafkaInput, settings: dict[str, Any]) -> Reading:
    if source.format in ("avro", "protobuf"):
        registry.codec(source.format)
    schemas = registry.Registry(source.schema_registry) if source.schema_registry else None
    return Reading(source.fields, config.limits, source.format, schemas, settings["lasting"])


def keys_of(config: Config, settings: dict[str, Any]) -> Keys:
    span = None if settings["lasting"] else settings["forget_after"]
    return Keys(config.limits, parse_duration(config.window.size), span)


@contextmanager
def share_of(
    config: Config, group: str, settings: dict[str, Any], site: Site
) -> Iterator[KafkaSource]:
    """The partitions that a site reads, with clients of its own. `settings` are the tracker's."""
    source = config.source
    assert isinstance(source, KafkaInput)
    gc.set_threshold(COLLECTOR_THRESHOLD)
    given = reading_of(config, source, settings), source.beginning(), keys_of(config, settings)
    with (
        closing(cluster_of(source, source)) as cluster,
        closing(Reader(cluster, source.topics, group)) as reader,
    ):
        yield KafkaSource(reader, *given, None, site.index, site.crew.count)
