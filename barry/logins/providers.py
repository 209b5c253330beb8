"""Each way to log in: the requests that it covers, where they go, and the headers that authorize one.

A cloud's credential opens much more than its models, so each provider takes only the paths of its model API.
"""

import json
import os
import re
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any, ClassVar

import httpx

_COMMAND_SECONDS = 120
_NAME = r"[\w:@%-][\w.:@%-]*"


class Provider(ABC):
    paths: ClassVar[str]
    """A regex."""
    advice: ClassVar[str]

    def __init__(self, base_url: str | None, command: str | None, http: httpx.Client) -> None:
        self._base_url, self._command, self._http = base_url, command, http
        self._output, self._expires = "", 0.0

    def url_of(self, target: str) -> str:
        return (self._base_url or self._usual_url(target)).rstrip("/") + target

    def _usual_url(self, target: str) -> str:
        raise NotImplementedError

    @abstractmethod
    def authorize(self, method: str, url: str, body: bytes) -> Mapping[str, str]:
        """May raise anything, since each cloud's library has errors of its own."""

    def forget(self) -> None:
        """The server has refused the credential, so the next request gets a new one."""
        self._expires = 0

    def _output_of(self, command: list[str], lasts_seconds: float) -> str:
        if time.monotonic() >= self._expires:
            done = subprocess.run(command, input="", capture_output=True, text=True, timeout=_COMMAND_SECONDS)
            if done.returncode or not done.stdout.strip():
                # Not its output, which may hold a part of the credential.
                raise OSError(f"its command ended with status {done.returncode}, and no credential")
            self._output, self._expires = done.stdout.strip(), time.monotonic() + lasts_seconds
        return self._output


class KeyHelper(Provider):
    paths, advice = rf"(/{_NAME})*", "Run your `apiKeyHelper` in a terminal to see why."

    def authorize(self, method: str, url: str, body: bytes) -> Mapping[str, str]:
        seconds = float(os.environ.get("CLAUDE_CODE_API_KEY_HELPER_TTL_MS") or 300_000) / 1000
        key = self._output_of(["/bin/sh", "-c", self._command or ""], seconds)
        return {"x-api-key": key, "authorization": f"Bearer {key}"}


class Bedrock(Provider):
    paths = rf"/model(/{_NAME})+/(invoke|invoke-with-response-stream|count-tokens)|/inference-profiles(/{_NAME})*"
    advice = "Log in to AWS again, as with `aws sso login`."

    @cached_property
    def _session(self) -> Any:
        import botocore.session

        return botocore.session.Session()

    @property
    def _region(self) -> str:
        return os.environ.get("AWS_REGION") or self._session.get_config_variable("region") or "us-east-1"

    def _usual_url(self, target: str) -> str:
        return f"https://bedrock{'-runtime' if target.startswith('/model/') else ''}.{self._region}.amazonaws.com"

    def authorize(self, method: str, url: str, body: bytes) -> Mapping[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        if token := os.environ.get("AWS_BEARER_TOKEN_BEDROCK"):
            return {"authorization": f"Bearer {token}"}
        if self._command:
            keys = json.loads(self._output_of(["/bin/sh", "-c", self._command], 300))
            keys = keys.get("Credentials", keys)
            credentials = Credentials(keys["AccessKeyId"], keys["SecretAccessKey"], keys.get("SessionToken"))
        elif not (credentials := self._session.get_credentials()):
            raise OSError("no AWS credentials were found")
        request = AWSRequest(method, url, data=body)
        SigV4Auth(credentials.get_frozen_credentials(), "bedrock", self._region).add_auth(request)
        return dict(request.headers)

    def forget(self) -> None:
        super().forget()
        vars(self).pop("_session", None)


class Vertex(Provider):
    paths = rf"/projects/{_NAME}/locations/(?P<region>[a-z0-9-]+)/publishers/anthropic/models/{_NAME}"
    advice = "Log in to Google Cloud again, as with `gcloud auth application-default login`."

    @cached_property
    def _credentials(self) -> Any:
        import google.auth

        return google.auth.default(["https://www.googleapis.com/auth/cloud-platform"], self._fetch)[0]  # type: ignore[arg-type]

    def _usual_url(self, target: str) -> str:
        match = re.match(self.paths, target)
        assert match
        hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
        return f"https://{hosts.get(match['region'], match['region'] + '-aiplatform')}.googleapis.com/v1"

    def authorize(self, method: str, url: str, body: bytes) -> Mapping[str, str]:
        headers: dict[str, str] = {}
        self._credentials.before_request(self._fetch, method, url, headers)
        return headers

    def forget(self) -> None:
        vars(self).pop("_credentials", None)

    def _fetch(self, url: str, method: str = "GET", body: Any = None, headers: Any = None, **_: Any) -> Any:
        """google-auth's transport."""
        response = self._http.request(method, url, content=body, headers=headers, timeout=_COMMAND_SECONDS)
        return SimpleNamespace(status=response.status_code, headers=response.headers, data=response.content)


class Foundry(Provider):
    paths, advice = rf"/v1(/{_NAME})+", "Log in to Azure again, as with `az login`."

    def _usual_url(self, target: str) -> str:
        return f"https://{os.environ.get('ANTHROPIC_FOUNDRY_RESOURCE')}.services.ai.azure.com/anthropic"

    def authorize(self, method: str, url: str, body: bytes) -> Mapping[str, str]:
        if key := os.environ.get("ANTHROPIC_FOUNDRY_API_KEY"):
            return {"x-api-key": key}
        command = "az account get-access-token --output json --resource https://cognitiveservices.azure.com".split()
        return {"authorization": f"Bearer {json.loads(self._output_of(command, 240))['accessToken']}"}


PROVIDERS: dict[str, type[Provider]] = {"helper": KeyHelper, "bedrock": Bedrock, "vertex": Vertex, "foundry": Foundry}
