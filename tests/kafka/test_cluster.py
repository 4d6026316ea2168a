import logging

import pytest
from kafka import errors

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
