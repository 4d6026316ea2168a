import pytest
from click.testing import CliRunner

from shoal.cli.main import cli


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def save(content, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def shoal_command():
    """Run a command in this process, and check its exit status."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return run


@pytest.fixture
def cliques(saved):
    """A log in which two groups of five meet for 30 steps of 20 seconds."""
    pairs = [(i, j) for i in range(5) for j in range(i)]
    rows = [
        f"{20 * t},{side}{i},{side}{j}\n"
        for t in range(30)
        for side in "ab"
        for place, (i, j) in enumerate(pairs)
        if (place + t) % 3
    ]
    return saved("time,source,target\n" + "".join(rows), "cliques.csv")
