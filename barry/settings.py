"""`$BARRY_HOME/settings.yaml`: what belongs to a home, and to no identity."""

from typing import Annotated

from msgspec import Meta

from barry.home import Home
from barry.manifests import reader
from barry.manifests.convert import Section, convert


class AuditSettings(Section):
    retention_days: Annotated[int, Meta(ge=1, le=36500)] | None = None


class HttpSettings(Section):
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None


class Settings(Section):
    audit: AuditSettings = AuditSettings()
    http: HttpSettings = HttpSettings()


def read_settings(home: Home) -> Settings:
    """Raises `ManifestError`."""
    if not home.settings.is_file():
        return Settings()
    with home.settings.open("rb") as file:
        return convert(reader.parse(file.read(reader.MAX_BYTES + 1), str(home.settings)), Settings)
