"""Mends that use kafka-python's private names. pyproject.toml pins it, and each has a test."""

from typing import Any

import google_crc32c
from kafka.consumer.fetcher import Fetcher
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.record import default_records


def apply() -> None:
    _keep_last_words(KafkaTCPTransport)
    _keep_last_words(KafkaSSLTransport)
    Fetcher.PartitionRecords._contains_abort_marker = _contains_abort_marker
    # The client's own choices are a package under the LGPL, and a loop in Python.
    default_records.calc_crc32c = lambda data: google_crc32c.value(bytes(data))


def _keep_last_words(transport: Any) -> None:
    """The client drops what it reads together with a hang-up, which is how a broker refuses a
    password. The hang-up shows again at the next read."""
    receive = transport._sock_recv

    def whole_receive(self: Any) -> tuple[bytes, Any]:
        data, error = receive(self)
        return data, None if data else error

    transport._sock_recv = whole_receive


def _contains_abort_marker(self: Any, batch: Any) -> bool:
    """The client fails on a control batch that compaction has emptied."""
    marker = next(batch, None) if batch.is_control_batch else None
    return bool(marker and marker.abort)
