"""Clients of one cluster, its topics, and what its errors mean for the daemon."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from difflib import get_close_matches
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.net.compat import KafkaNetClient
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport

from shoal.errors import ShoalError
from shoal.stream.messages import RECORD_BYTES
from shoal.stream.protocols import Interrupted

log = logging.getLogger(__name__)

# How long a request may go unanswered before the broker counts as down.
PATIENCE_MS = 5_000

# What a record's key and framing may add to its value.
RECORD_OVERHEAD = 512

_DEFAULTS = {
    "client_id": "shoal",
    "bootstrap_timeout_ms": 3_000,
    "reconnect_backoff_max_ms": 1_000,
    "heartbeat_interval_ms": 500,
    "metrics_enabled": False,
}

# The guarantees rest on these, so `client` may not set them.
_RESERVED = {
    *("bootstrap_servers", "group_id", "enable_auto_commit", "auto_offset_reset"),
    *("isolation_level", "transactional_id", "enable_idempotence", "acks", "retries"),
    *("allow_auto_create_topics", "kafka_client"),
}

# Trying again cannot cure these.
_LASTING = (
    errors.AuthorizationError,
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.KafkaConfigurationError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.InvalidTopicError,
    errors.InvalidSessionTimeoutError,
    errors.UnsupportedCodecError,
    errors.UnsupportedVersionError,
    ssl.SSLCertVerificationError,
)


class Topic(NamedTuple):
    partitions: int
    id: str


def _lasts(error: BaseException | None) -> bool:
    causes = (error, error.__context__, *error.args) if error else ()
    return any(isinstance(cause, _LASTING) for cause in causes)


class _Complaints(logging.Handler):
    """Keeps the failure to connect that the client logs and does not raise: a lasting one, or
    else the last.

    Nothing else of its log is kept: that repeats itself many times a second while a broker is
    down, and at the debug level it shows passwords.
    """

    last: BaseException | None = None

    def emit(self, record: logging.LogRecord) -> None:
        # A broker that refuses a password may only hang up on the tries that follow.
        if str(record.msg).startswith("Bootstrap connection") and not _lasts(self.last):
            self.last = next((a for a in record.args or () if isinstance(a, BaseException)), None)


def _keep_last_words(transport: Any) -> None:
    """Mend kafka-python 3.0, which drops what it reads together with a hang-up. That is how a
    broker refuses a password. The hang-up shows again at the next read."""
    receive = transport._sock_recv

    def whole_receive(self: Any) -> tuple[bytes, Any]:
        data, error = receive(self)
        return data, None if data else error

    transport._sock_recv = whole_receive


_keep_last_words(KafkaTCPTransport)
_keep_last_words(KafkaSSLTransport)

_complaints = _Complaints()
_client_log = logging.getLogger("kafka")
_client_log.addHandler(_complaints)
_client_log.setLevel(logging.WARNING)
_client_log.propagate = False


class Cluster:
    """Makes clients. Each gets those of the `client` settings that its kind knows."""

    def __init__(self, servers: str | list[str], client: dict[str, Any] | None = None) -> None:
        self.servers = servers if isinstance(servers, str) else ",".join(servers)
        self._client = client or {}
        known = KafkaConsumer.DEFAULT_CONFIG.keys() | KafkaProducer.DEFAULT_CONFIG.keys()
        for name in self._client:
            if name in _RESERVED:
                raise ShoalError(f"client.{name} cannot be set: shoal sets it itself")
            if name not in known:
                hint = "".join(f"; did you mean {n}?" for n in get_close_matches(name, known, 1))
                raise ShoalError(f"client.{name} is not a setting of kafka-python{hint}")

    def consumer(self, **settings: Any) -> KafkaConsumer:
        """A consumer that reads only what is committed, and never skips or commits by itself."""
        safe = {
            "enable_auto_commit": False,
            "auto_offset_reset": "none",
            "isolation_level": "read_committed",
            "allow_auto_create_topics": False,
        }
        return self._connect(KafkaConsumer, safe | settings)

    def producer(self, **settings: Any) -> KafkaProducer:
        return self._connect(KafkaProducer, {"max_block_ms": 6 * PATIENCE_MS, **settings})

    def admin(self) -> closing[KafkaAdminClient]:
        return closing(self._connect(KafkaAdminClient, {"request_timeout_ms": 2 * PATIENCE_MS}))

    def find(self, topic: str) -> Topic | None:
        with self.errors(f"looking up the topic {topic}"), self.admin() as admin:
            (found,) = admin.describe_topics([topic])
            error = errors.for_code(found["error_code"])
            if error is errors.UnknownTopicOrPartitionError:
                return None
            if error is not errors.NoError:
                raise error(topic)
            return Topic(len(found["partitions"]), str(found.get("topic_id")))

    def require(self, topic: str) -> Topic:
        if found := self.find(topic):
            return found
        raise ShoalError(f"the topic {topic!r} does not exist on {self.servers}")

    def ensure(self, topic: str, **configs: str) -> None:
        """Create a topic, with the broker's defaults but for `configs`, unless it exists."""
        if self.find(topic):
            return
        with self.errors(f"creating the topic {topic}"), self.admin() as admin:
            try:
                admin.create_topics({topic: {"configs": configs}}, wait_for_metadata=True)
            except errors.TopicAlreadyExistsError:
                return
        log.info("created the topic %s", topic)

    def record_bytes(self, topic: str) -> int:
        """The longest value to send to a topic."""
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, ["max.message.bytes"])
        with self.errors(f"reading the settings of {topic}"), self.admin() as admin:
            try:
                settings = admin.describe_configs([resource], config_filter="all")
                limit = int(settings["topic"][topic]["max.message.bytes"]["value"])
            except (errors.BrokerResponseError, errors.IncompatibleBrokerVersion, KeyError):
                return RECORD_BYTES  # Reading settings takes a right that writing does not.
        return min(limit - RECORD_OVERHEAD, RECORD_BYTES)

    @contextmanager
    def errors(self, doing: str) -> Iterator[None]:
        """Turn the client's errors into `Interrupted`, or a plain ShoalError if they will last."""
        try:
            yield
        except (errors.KafkaError, OSError) as error:
            raise self._translate(error, doing) from error

    def _connect(self, kind: Any, settings: dict[str, Any]) -> Any:
        networks = []

        def network(**configs: Any) -> KafkaNetClient:
            networks.append(KafkaNetClient(**configs))
            return networks[-1]

        chosen = {**_DEFAULTS, **settings, **self._client}
        chosen = {name: value for name, value in chosen.items() if name in kind.DEFAULT_CONFIG}
        servers = [server.strip() for server in self.servers.split(",")]
        _complaints.last = None
        try:
            return kind(bootstrap_servers=servers, kafka_client=network, **chosen)
        except (errors.KafkaError, OSError, ValueError, TypeError, AssertionError) as error:
            for each in networks:  # A client that fails to start leaves its thread running.
                each.close()
            raise self._translate(_complaints.last or error, "connecting") from error

    def _translate(self, error: BaseException, doing: str) -> ShoalError:
        causes = error, error.__context__, *error.args
        if any(isinstance(cause, FileNotFoundError) for cause in causes):
            return ShoalError("a file named by client.ssl_cafile, _certfile or _keyfile is missing")
        passing = isinstance(error, errors.KafkaError | OSError) and not _lasts(error)
        kind = Interrupted if passing else ShoalError
        return kind(f"Kafka at {self.servers} failed while {doing}: {error}")
