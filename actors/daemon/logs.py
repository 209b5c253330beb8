"""A rotated log for each service, with known secrets masked."""

import logging
from collections.abc import Mapping
from contextvars import ContextVar
from logging.handlers import RotatingFileHandler

from barry.home import Home
from barry.secrets.masking import Mask

FILE_BYTES = 2 << 20
FILES_KEPT = 3

current_service = ContextVar("current_service", default="daemon")
"""Set by each child of the tree, and inherited by every task and thread beneath it."""


class _MaskingFormatter(logging.Formatter):
    known: set[tuple[str, str]] = set()
    mask = Mask()

    def format(self, record: logging.LogRecord) -> str:
        return self.mask.text(super().format(record))


def keep_out_of_logs(secrets: Mapping[str, str]) -> None:
    """Masks these secrets in every log, for as long as this process lives."""
    if not _MaskingFormatter.known.issuperset(secrets.items()):
        _MaskingFormatter.known.update(secrets.items())
        _MaskingFormatter.mask = Mask(*({name: value} for name, value in _MaskingFormatter.known))


class _PerService(logging.Handler):
    def __init__(self, home: Home) -> None:
        super().__init__()
        self._home = home
        self._files: dict[str, logging.Handler] = {}

    def emit(self, record: logging.LogRecord) -> None:
        service = current_service.get()
        if service not in self._files:
            self._files[service] = file = RotatingFileHandler(
                self._home.log(service), "a", FILE_BYTES, FILES_KEPT, "utf-8", delay=True, errors="backslashreplace"
            )
            file.setFormatter(_MaskingFormatter("%(asctime)s %(name)s: %(message)s"))
        self._files[service].handle(record)


def log_to_files(home: Home) -> None:
    logging.raiseExceptions = False  # on a full disk a line is lost, and is not printed unmasked instead
    logging.basicConfig(level=logging.INFO, handlers=[_PerService(home)])


def log_to_parent() -> None:
    """An isolated service's standard error is read by the daemon, so that each file has one writer."""
    handler = logging.StreamHandler()
    handler.setFormatter(_MaskingFormatter("%(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
