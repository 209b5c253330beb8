"""`$BARRY_HOME/settings.yaml`: what belongs to a home, and to no identity."""

from typing import Annotated

from msgspec import Meta

from barry.home import Home
from barry.manifests import reader
from barry.manifests.convert import Section, convert, if_wrong_shape, matching
from barry.protocol.messages import Refusal

_HOST = r"[A-Za-z0-9_.-]+|([0-9A-Fa-f]*:){2,}[0-9A-Fa-f.]*"


class AuditSettings(Section):
    retention_days: Annotated[int, Meta(ge=1, le=36500)] | None = None


class HttpSettings(Section):
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    listen: str | None = None
    hosts: list[Annotated[str, matching(_HOST, "a name or an address alone, with no scheme, port or brackets")]] = []
    cert_file: str | None = None
    key_file: str | None = None


class RunSettings(Section):
    concurrent: Annotated[int, Meta(ge=1, le=200)] = 8
    retention_days: Annotated[int, Meta(ge=1, le=36500)] = 30
    kept_worktrees: Annotated[int, Meta(ge=0)] = 10
    old_worktrees_gib: Annotated[float, Meta(ge=0)] = 10


class SessionSettings(Section):
    retention_days: Annotated[float, Meta(gt=0, le=36500)] | None = None
    """If unset, 90 days, and for good for the sessions that 0.1.0 stored."""


class CheckpointSettings(Section):
    retention_days: Annotated[float, Meta(gt=0, le=36500)] = 14
    total_gib: Annotated[float, Meta(gt=0, le=1e6)] = 2
    largest_file_mib: Annotated[float, Meta(gt=0, le=2047)] = 50

    @property
    def most_bytes(self) -> int:
        return int(self.total_gib * 2**30)

    @property
    def largest_file(self) -> int:
        return int(self.largest_file_mib * 2**20)


class VaultItem(Section):
    vault: str
    item: str


class TemporalSettings(Section, kw_only=True):
    address: str
    namespace: str = "default"
    tls: bool = False
    api_key: Annotated[VaultItem, if_wrong_shape("names a vault item, as `{vault: NAME, item: NAME}`")] | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None


class Settings(Section):
    audit: AuditSettings = AuditSettings()
    checkpoints: CheckpointSettings = CheckpointSettings()
    http: HttpSettings = HttpSettings()
    runs: RunSettings = RunSettings()
    sessions: SessionSettings = SessionSettings()
    temporal: TemporalSettings | None = None


def read_settings(home: Home) -> Settings:
    """Raises `Refusal`."""
    if not home.settings.is_file():
        return Settings()
    try:
        with home.settings.open("rb") as file:
            data = file.read(reader.MAX_BYTES + 1)
    except OSError as error:
        raise Refusal(f"{home.settings} can't be read: {error.strerror}.") from None
    return convert(reader.parse(data, str(home.settings)), Settings)
