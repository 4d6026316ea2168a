"""The files of deploy/, each checked by its own tool where one can run without Docker."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from shoal.daemon.config import load
from tests.support import require

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def run(program, *arguments):
    require(shutil.which(program), f"{program} is not on PATH")
    result = subprocess.run([program, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_each_alert_fires_on_its_fault_and_not_short_of_it():
    folder = DEPLOY / "prometheus"
    run("promtool", "check", "config", folder / "prometheus.yml")
    run("promtool", "test", "rules", folder / "alerts.test.yml")
    alerts = set(re.findall(r"alert: (\w+)", (folder / "alerts.yml").read_text()))
    assert alerts == set(re.findall(r'alertname="(\w+)"', (folder / "alerts.test.yml").read_text()))
    assert alerts == set(re.findall(r"`(Shoal\w+)`", (ROOT / "docs" / "deploy.md").read_text()))


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "shoal.service"
    text = (DEPLOY / unit.name).read_text()
    unit.write_text(text.replace("/opt/shoal/bin/shoal", f"{sys.executable} -m shoal"))
    # A misspelt key is only a warning, which names the unit.
    assert unit.name not in run("systemd-analyze", "verify", unit)


def test_the_configuration_is_valid_and_on_loopback():
    assert load(DEPLOY / "config.yaml").http.host == "127.0.0.1"


def test_the_compose_files_parts_agree(monkeypatch):
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        mounts = [volume.split(":")[0] for volume in service["volumes"] if volume[0] == "."]
        assert all((DEPLOY / mount).exists() for mount in mounts)
    for name, value in services["shoal"]["environment"].items():
        assert f"${{{name}" in (DEPLOY / "config.yaml").read_text()
        monkeypatch.setenv(name, re.sub(r"\$\{\w+:-(.*)\}", r"\1", value))
    config, kafka = load(DEPLOY / "config.yaml"), services["kafka"]
    assert config.source.bootstrap_servers in kafka["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert kafka["healthcheck"]["test"].endswith(f"--topic {config.source.topic}")
    assert f"shoal:{config.http.port}" in (DEPLOY / "prometheus" / "prometheus.yml").read_text()
    copied = re.findall(r"^COPY (.*) \S+$", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    assert copied and all((ROOT / name).exists() for name in " ".join(copied).split())


def test_the_clusters_parts_agree():
    overlay = yaml.safe_load((DEPLOY / "cluster" / "compose.yaml").read_text())
    services, config = overlay["services"], load(DEPLOY / "cluster" / "config.yaml")
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        mounts = [volume.split(":")[0] for volume in service["volumes"] if volume[0] == "."]
        assert all((DEPLOY / mount).exists() for mount in mounts)
    worker, (secret,) = services["worker"], overlay["secrets"]
    assert config.tracker.shards == worker["deploy"]["replicas"]
    assert config.tracker.scheduler in worker["command"]
    assert f"shoal:{Path(config.checkpoint.path).parent}" in worker["volumes"]
    assert f"/run/secrets/{secret}" in (DEPLOY / "cluster" / "dask.yaml").read_text()
