"""Work that is the same for every session, done ahead: in a process that forks keepers, or while the daemon starts."""

from barry.policy.secrets.formats import format_of
from barry.policy.secrets.git_settings import secrets_in_git_config
from barry.policy.shell.table import programs
from barry.protocol import bus, keeper, sessions
from barry.protocol.messages import reply_type
from barry.sandbox.choice import probe


def warm_up() -> None:
    from barry.secrets.authority import make_authority

    make_authority("warm-up", ["example.com"])  # the library loads most of itself on first use
    format_of("/")
    secrets_in_git_config('[remote "origin"]\nurl = https://me@example.com/a\n')
    programs()
    probe()
    for request in (sessions.ResolveSession, sessions.OpenSession):
        bus.decoder(reply_type(request))
    for message in (keeper.Claim, keeper.ToKeeper):
        bus.decoder(message)
