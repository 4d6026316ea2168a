"""Clients of one cluster, its topics, and what its errors mean for the daemon."""

import logging
import ssl
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from threading import Thread
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.net.compat import KafkaNetClient

from shoal.connectors.kafka import client_settings, mends
from shoal.errors import Interrupted, ShoalError
from shoal.stream.messages import RECORD_BYTES

log = logging.getLogger(__name__)

# How long a request may go unanswered before the broker counts as down.
PATIENCE_MS = 5_000

# A bootstrap server has this many seconds to itself, before the next is tried beside it.
HEAD_START = 0.25

# What a record's key and framing may add to its value.
RECORD_OVERHEAD = 512

_DEFAULTS = {
    "client_id": "shoal",
    "bootstrap_timeout_ms": 3_000,
    "reconnect_backoff_max_ms": 1_000,
    "heartbeat_interval_ms": 500,
    "request_timeout_ms": 2 * PATIENCE_MS,
    "metrics_enabled": False,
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
    errors.InvalidRecordError,
    errors.InvalidTimestampError,
    errors.InvalidTransactionTimeoutError,
    errors.InvalidReplicationFactorError,
    errors.PolicyViolationError,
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


mends.apply()

_complaints = _Complaints()
_client_log = logging.getLogger("kafka")
_client_log.addHandler(_complaints)
_client_log.setLevel(logging.WARNING)
_client_log.propagate = False


class Cluster:
    """Makes clients. Each gets those of the `client` settings that its kind knows."""

    def __init__(self, servers: str | list[str], client: dict[str, Any] | None = None) -> None:
        self.servers = servers if isinstance(servers, str) else ",".join(servers)
        self._servers = [server.strip() for server in self.servers.split(",")]
        self._client = client_settings.checked(client or {})
        self._admin: KafkaAdminClient | None = None

    def close(self) -> None:
        admin, self._admin = self._admin, None
        if admin:
            with suppress(errors.KafkaError):
                admin.close()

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

    @contextmanager
    def admin(self, doing: str) -> Iterator[KafkaAdminClient]:
        """The one admin client, which is made anew after a failure."""
        try:
            with self.errors(doing):
                self._admin = self._admin or self._connect(KafkaAdminClient, {})
                yield self._admin
        except ShoalError:
            self.close()
            raise

    def find(self, topic: str) -> Topic | None:
        with self.admin(f"looking up the topic {topic}") as admin:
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

    def ensure(self, topic: str, configs: dict[str, str], partitions: int = -1) -> None:
        """Create a topic, with the broker's defaults but for those given, unless it exists."""
        if self.find(topic):
            return
        settings = {"num_partitions": partitions, "configs": configs}
        with self.admin(f"creating the topic {topic}") as admin:
            try:
                admin.create_topics({topic: settings}, wait_for_metadata=True)
            except errors.TopicAlreadyExistsError:
                return
        log.info("created the topic %s", topic)

    def setting(self, topic: str, name: str) -> str | None:
        """One of a topic's settings, or None: reading them takes a right that writing does not."""
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, [name])
        with self.admin(f"reading the settings of {topic}") as admin:
            try:
                settings = admin.describe_configs([resource], config_filter="all")
                return str(settings["topic"][topic][name]["value"])
            except errors.BrokerResponseError, errors.IncompatibleBrokerVersion, KeyError:
                return None

    def is_compacted(self, topic: str) -> bool:
        return "compact" in (self.setting(topic, "cleanup.policy") or "")

    def record_bytes(self, topic: str) -> int:
        """The longest value to send to a topic."""
        limit = self.setting(topic, "max.message.bytes")
        return min(int(limit) - RECORD_OVERHEAD, RECORD_BYTES) if limit else RECORD_BYTES

    @contextmanager
    def errors(self, doing: str) -> Iterator[None]:
        """Turn the client's errors into `Interrupted`, or a plain ShoalError if they will last."""
        try:
            yield
        except (errors.KafkaError, OSError) as error:
            raise self._translate(error, doing) from error

    def _connect(self, kind: Any, settings: dict[str, Any]) -> Any:
        """Try the servers side by side, since the client spends all its time on a mute one."""
        chosen = {**_DEFAULTS, **settings, **self._client}
        chosen = {name: value for name, value in chosen.items() if name in kind.DEFAULT_CONFIG}
        if tokens := chosen.get("sasl_oauth_token_provider"):
            tokens.token()  # On the client's own thread, its failure would not show.
        _complaints.last = None
        untried, tries = list(self._servers), {}
        running: set[Future[Any]] = set()
        while untried or running:
            if untried:
                attempt = _attempt(kind, untried[0], chosen)
                tries[attempt] = untried.pop(0)
                running.add(attempt)
            done, running = wait(running, HEAD_START if untried else None, FIRST_COMPLETED)
            if winner := next((each for each in done if not each.exception()), None):
                for other in tries.keys() - {winner}:
                    other.add_done_callback(lambda late: late.exception() or late.result().close())
                self._servers = sorted(self._servers, key=lambda server: server != tries[winner])
                return winner.result()
        error = attempt.exception()
        assert error
        raise self._translate(_complaints.last or error, "connecting") from error

    def _translate(self, error: BaseException, doing: str) -> ShoalError:
        causes = error, error.__context__, *error.args
        if any(isinstance(cause, FileNotFoundError) for cause in causes):
            return ShoalError("a file named by client.ssl_cafile, _certfile or _keyfile is missing")
        passing = isinstance(error, errors.KafkaError | OSError) and not _lasts(error)
        kind = Interrupted if passing else ShoalError
        return kind(f"Kafka at {self.servers} failed while {doing}: {error}")


def _attempt(kind: Any, server: str, settings: dict[str, Any]) -> Future[Any]:
    """Make a client from one bootstrap server, on a thread."""
    made: Future[Any] = Future()
    networks = []

    def network(**configs: Any) -> KafkaNetClient:
        patience = {"socket_connection_setup_timeout_ms": settings["bootstrap_timeout_ms"]}
        networks.append(KafkaNetClient(**configs | patience))
        return networks[-1]

    def connect() -> None:
        try:
            made.set_result(kind(bootstrap_servers=[server], kafka_client=network, **settings))
        except Exception as error:
            made.set_exception(error)
            for each in networks:  # A client that fails to start leaves its thread running.
                each.close()

    Thread(target=connect, name=f"shoal: connecting to {server}", daemon=True).start()
    return made
