"""`shoal run`: the daemon."""

import gc
import signal
from threading import Event, Thread
from typing import Any

import click

from shoal.connectors.kafka.reader import COLLECTOR_THRESHOLD
from shoal.daemon import logs
from shoal.daemon.config import load
from shoal.daemon.service import Daemon


@click.command(
    "run",
    epilog="""\b
A complete configuration:
  source: {type: kafka, bootstrap_servers: "127.0.0.1:9092", topic: edges}
  window: {size: 20s}
  sink: {type: kafka, topic: communities}

\b
Examples:
  shoal run config.yaml
  shoal run config.yaml --check""",
)
@click.argument("config", default="config.yaml", type=click.Path(dir_okay=False))
@click.option(
    "--check",
    is_flag=True,
    help="Only check the configuration, and whether the checkpoint will be accepted.",
)
def command(config: str, check: bool) -> None:
    """Track a stream until it ends or the process is told to stop.

    SIGTERM or Ctrl-C saves a checkpoint and exits. A second one exits at once, which is safe too.
    """
    stop = Event()
    if not check:
        _stop_on_signals(stop)
    settings = load(config)
    daemon = Daemon(settings, stop)
    if check:
        verdict = daemon.wiring.check_checkpoints()
        click.echo(" ".join(filter(None, [f"{config} is valid.", verdict])))
        return
    logs.configure(settings.log)
    gc.set_threshold(COLLECTOR_THRESHOLD)
    daemon.run()


def _stop_on_signals(stop: Event) -> None:
    def handle(number: int, frame: Any) -> None:
        signal.signal(number, signal.SIG_DFL)
        # The thread that a handler interrupts may hold the event's lock.
        Thread(target=stop.set).start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)
