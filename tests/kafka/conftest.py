import os
import subprocess
from contextlib import ExitStack, closing

import pytest

from scripts.kafka import Broker, free_port, missing_tools
from scripts.rig import Client
from tests.kafka.stage import PASSWORD, Stage
from tests.support import require


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """Apache Kafka, with a second listener that wants TLS and SASL. It creates no topic unasked."""
    require(not missing_tools(), f"Kafka needs Java and Maven; not found: {missing_tools()}")
    folder = tmp_path_factory.mktemp("broker")
    store = ["-keystore", folder / "keys.p12", "-storepass", "changeit", "-alias", "broker"]
    subject = ["-keyalg", "EC", "-dname", "CN=broker", "-ext", "san=ip:127.0.0.1"]
    for action in (["-genkeypair", *subject], ["-exportcert", "-rfc", "-file", folder / "ca.pem"]):
        subprocess.run(["keytool", *action, *store], check=True, capture_output=True)
    package = "org.apache.kafka.common.security.plain"
    login = f'{package}.PlainLoginModule required user_ada="{PASSWORD}";'
    module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
    claims = 'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="edges"'
    bearer = f"{module} required {claims};"
    settings = {
        "auto.create.topics.enable": "false",
        "ssl.keystore.location": folder / "keys.p12",
        "ssl.keystore.password": "changeit",
        "sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER",
        "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": bearer,
        "log.cleaner.backoff.ms": 200,
        "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
    }
    with Broker(folder, listeners={"SASL_SSL": free_port()}, settings=settings) as broker:
        yield broker


@pytest.fixture
def stage(broker, tmp_path):
    with closing(Client(broker.address)) as client, ExitStack() as stack:
        yield Stage(client, tmp_path, os.urandom(4).hex(), stack)
