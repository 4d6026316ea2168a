"""Logs on standard error: a JSON object on each line, or plain text on a terminal."""

import json
import logging
import sys
from datetime import UTC, datetime

from shoal.daemon.schema import Log

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class Formatter(logging.Formatter):
    """A record's `extra` values become fields. Either form keeps a message on one line."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        if self._as_json:
            entry = {"time": time, "level": level, "logger": record.name, "message": message}
            return json.dumps(entry | fields, default=str)
        text = message if message.isprintable() else repr(message)
        return " ".join([time, level, text, *(f"{name}={v!r}" for name, v in fields.items())])


def configure(settings: Log) -> None:
    """The level applies to shoal alone: other libraries show their settings when they debug."""
    as_json = settings.format == "json" or (settings.format == "auto" and not sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(as_json))
    # Dask sets levels of its own when it is imported.
    handler.addFilter(lambda line: line.levelno >= logging.WARNING or line.name.startswith("shoal"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("shoal").setLevel(settings.level.upper())
    logging.captureWarnings(True)
