"""`shoal publish`: a log of interactions into a topic."""

from contextlib import ExitStack
from typing import Any

import click

from shoal.cli.logs import load_log, take_reading
from shoal.cli.options import files_argument, quiet_option, reading_options
from shoal.cli.progress import counted, progress_bar, say
from shoal.connectors.kafka import publishing
from shoal.connectors.kafka.cluster import Cluster
from shoal.connectors.kafka.settings import Fields
from shoal.daemon.config import load
from shoal.daemon.schema import KafkaInput
from shoal.errors import ShoalError


@click.command(
    "publish",
    epilog="""\b
Examples:
  shoal publish contacts.csv --topic edges
  shoal publish log.txt.gz --columns time,source,target --topic edges --format arrow
  shoal publish paris.csv --topic edges --key paris --config config.yaml""",
)
@files_argument
@click.option("--topic", metavar="NAME", help="The topic, which is created if need be.")
@click.option("--bootstrap-servers", metavar="HOST:PORT", help="By default 127.0.0.1:9092.")
@click.option(
    "--config",
    type=click.Path(dir_okay=False),
    help="A daemon's configuration, whose source gives the topic, servers, TLS and SASL.",
)
@click.option(
    "--format",
    type=click.Choice(["json", "arrow"]),
    default="json",
    show_default=True,
    help="A JSON batch for each time, or Arrow batches, which are far faster.",
)
@click.option("--key", metavar="KEY", help="The graph that the edges belong to, for by_key.")
@reading_options
@quiet_option
def command(
    files: tuple[str, ...],
    topic: str | None,
    bootstrap_servers: str | None,
    config: str | None,
    format: str,
    key: str | None,
    quiet: bool,
    **reading: Any,
) -> None:
    """Send the edges of the files to Kafka, in order of time, with their weights and removals."""
    if not topic and not config:
        raise click.UsageError("Give --topic, or --config.")
    source = load(config).source if config else KafkaInput(topic or "")
    if not isinstance(source, KafkaInput) or (source.fields, source.format) != (Fields(), "auto"):
        raise ShoalError(f"{config} must have a Kafka source with the default fields and format")
    if source.by_key and not key:
        raise ShoalError(f"{config} sets source.by_key: name the graph with --key")
    if not topic and len(source.topics) > 1:
        raise ShoalError(f"{config} reads several topics: name one with --topic")
    topic = topic or source.topics[0]
    cluster = Cluster(bootstrap_servers or source.bootstrap_servers, source.client)
    encoding = publishing.arrow_messages if format == "arrow" else publishing.json_messages
    with ExitStack() as stack:
        stack.callback(cluster.close)
        cluster.find(topic)  # A broker that is down is reported before a long read.
        log = stack.enter_context(load_log(files, take_reading(reading), quiet))
        bar = stack.enter_context(progress_bar("Sending", quiet))
        count = publishing.publish(
            cluster, topic, log.batches(), encoding, key, lambda rows: bar(rows / len(log))
        )
        edges = counted(len(log), "edge")
    say(f"Sent {edges} to {topic}, in {counted(count, 'message')}.", quiet)
