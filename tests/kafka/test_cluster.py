import logging
import tomllib
from pathlib import Path

import google_crc32c
import kafka
import pytest
from kafka import errors
from kafka.record import default_records, util

from shoal import ShoalError
from shoal.connectors.kafka import cluster


def test_a_refused_password_is_not_hidden_by_the_hang_ups_after_it(monkeypatch):
    class Refused:
        DEFAULT_CONFIG = {}

        def __init__(self, **settings):
            for error in (errors.SaslAuthenticationFailedError(), errors.KafkaConnectionError()):
                logging.getLogger("kafka.net").warning("Bootstrap connection failed: %s", error)
            raise errors.KafkaTimeoutError

    monkeypatch.setattr(cluster, "KafkaConsumer", Refused)
    with pytest.raises(ShoalError, match="SaslAuthenticationFailed") as refusal:
        cluster.Cluster("127.0.0.1:1").consumer()
    assert type(refusal.value) is ShoalError


def test_the_client_is_pinned_to_the_version_whose_private_names_are_used():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (pin,) = (each for each in project["dependencies"] if each.startswith("kafka-python"))
    assert pin.endswith(f"=={kafka.__version__}") and "crc32c" not in pin


def test_checksums_need_neither_a_copyleft_package_nor_a_loop_in_python():
    assert default_records.calc_crc32c is not util.calc_crc32c
    assert google_crc32c.implementation == "c"
    assert default_records.calc_crc32c(memoryview(b"123456789")) == 0xE3069283
