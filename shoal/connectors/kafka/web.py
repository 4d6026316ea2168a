"""Requests to the services beside a cluster: the schema registry and the token endpoint."""

import base64
import json
import ssl
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import Request, urlopen

from shoal.errors import Interrupted, ShoalError

PATIENCE_SECONDS = 5

_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class NotFound(ShoalError):
    """The service answered 404, with this body."""

    body = b""


class Service:
    """A URL that answers in JSON. No message shows its credentials."""

    def __init__(self, key: str, url: str, authorization: str | None, cafile: str | None) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
            raise ShoalError(f"{key} must be an http:// or https:// URL, with no password in it")
        self._url, self._authorization = url, authorization
        self.name = f"{parts.scheme}://{parts.netloc} ({key})"
        try:
            self.tls = ssl.create_default_context(cafile=cafile)
        except OSError as error:
            raise ShoalError(f"cannot use the certificates for {key}: {error}") from None

    def ask(self, path: str = "", form: dict[str, str] | None = None) -> Any:
        """GET a path, or POST a form. A failure that may pass is `Interrupted`."""
        url = self._url.rstrip("/") + path if path else self._url
        request = Request(url, None if form is None else urlencode(form).encode())
        if self._authorization:
            request.add_unredirected_header("Authorization", self._authorization)
        try:
            with urlopen(request, timeout=PATIENCE_SECONDS, context=self.tls) as reply:
                return json.load(reply)
        except HTTPError as error:
            message = f"{self.name} answered {error.code} {error.reason}"
            if error.code == HTTPStatus.NOT_FOUND:
                missing = NotFound(message)
                missing.body = error.read()
                raise missing from None
            raise (ShoalError if error.code in _REFUSALS else Interrupted)(message) from None
        except (OSError, HTTPException, ValueError) as error:
            reason = getattr(error, "reason", error)
            kind = ShoalError if isinstance(reason, ssl.SSLCertVerificationError) else Interrupted
            raise kind(f"{self.name} cannot be reached: {reason}") from None


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
