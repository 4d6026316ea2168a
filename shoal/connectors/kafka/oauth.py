"""Tokens for SASL's OAUTHBEARER: from OAuth's client credentials grant, or from a file."""

from pathlib import Path
from threading import Lock
from time import monotonic
from urllib.parse import quote_plus

from kafka.net.sasl.oauth import AbstractTokenProvider

from shoal.connectors.kafka.settings import Section
from shoal.connectors.kafka.web import Service, basic
from shoal.errors import ShoalError

# A token is used for this share of its life. One that states none is taken to live a minute.
USED_SHARE = 0.75
USUAL_SECONDS = 60


class OAuth(Section, frozen=True):
    token_url: str | None = None
    client_id: str = ""
    client_secret: str = ""
    scope: str | None = None
    ssl_cafile: str | None = None
    token_file: str | None = None
    extensions: dict[str, str] = {}

    def __post_init__(self) -> None:
        if bool(self.token_url) == bool(self.token_file) or (self.token_url and not self.client_id):
            raise ValueError("give token_url with client_id and client_secret, or token_file")


class Tokens(AbstractTokenProvider):
    """The threads of all clients share one."""

    def __init__(self, settings: OAuth) -> None:
        self._settings = settings
        self._token, self._renew_at, self._lock = "", 0.0, Lock()
        if url := settings.token_url:
            login = basic(quote_plus(settings.client_id), quote_plus(settings.client_secret))
            self._endpoint = Service("client.oauth.token_url", url, login, settings.ssl_cafile)

    def token(self) -> str:
        if path := self._settings.token_file:
            try:
                return Path(path).read_text().strip()
            except OSError as error:
                raise ShoalError(f"cannot read client.oauth.token_file: {error}") from None
        with self._lock:
            if monotonic() >= self._renew_at:
                self._renew()
            return self._token

    def extensions(self) -> dict[str, str]:
        return self._settings.extensions

    def _renew(self) -> None:
        scope = {"scope": self._settings.scope} if self._settings.scope else {}
        asked, answer = (
            monotonic(),
            self._endpoint.ask(form={"grant_type": "client_credentials"} | scope),
        )
        if not isinstance(answer, dict) or "access_token" not in answer:
            raise ShoalError(f"{self._endpoint.name} gave no access_token")
        self._token = answer["access_token"]
        self._renew_at = asked + USED_SHARE * float(answer.get("expires_in", USUAL_SECONDS))
