"""The system keychain, asked by a short-lived process: a call into a stalled keychain can only be ended by a kill."""

import subprocess
import sys
from collections.abc import Sequence

import msgspec
import trio

from barry.lifecycle import PYTHON
from barry.protocol.messages import Refusal

_ANSWER_SECONDS = 15
_NO_SUCH_ITEM = 44
DEFAULT_ACCOUNT = "barry"


class NoKeychain(Refusal):
    pass


class Item(msgspec.Struct):
    service: str
    account: str | None = None
    new_value: str | None = None


class _Answer(msgspec.Struct):
    values: list[str | None] = []
    failure: str | None = None
    absent: bool = False


async def ask(items: Sequence[Item]) -> list[str | None]:
    """Each item's value, after storing any `new_value`. Values go through pipes, never in arguments."""
    with trio.move_on_after(_ANSWER_SECONDS):
        process = await trio.run_process(
            [*PYTHON, "-m", __name__],
            stdin=msgspec.json.encode(items),
            capture_stdout=True,
            stderr=subprocess.DEVNULL,
            check=False,
        )
        answer = msgspec.json.decode(process.stdout or b'{"failure": "it crashed"}', type=_Answer)
        if answer.absent:
            raise NoKeychain(
                "Barry finds no keychain. If you have one, run `barry down` and `barry up` in your desktop."
            )
        if answer.failure:
            raise Refusal(f"the keychain refused ({answer.failure}). Unlock it, and try again.")
        return answer.values
    raise Refusal(f"the keychain did not answer within {_ANSWER_SECONDS} s. Unlock it, and try again.")


def find_in_macos_keychain(service: str, program: str = "/usr/bin/security") -> str | None:
    """Under any account, which `keyring` can't search for there. Raises `CalledProcessError`."""
    done = subprocess.run([program, "find-generic-password", "-s", service, "-w"], capture_output=True, text=True)
    if done.returncode == _NO_SUCH_ITEM:
        return None
    done.check_returncode()
    return done.stdout.removesuffix("\n")


def _serve(items: list[Item]) -> _Answer:
    import keyring
    from keyring.backends import fail, null

    def value_of(item: Item) -> str | None:
        if item.new_value is not None:
            credential = keyring.get_credential(item.service, item.account)
            account = item.account or (credential and credential.username) or DEFAULT_ACCOUNT
            keyring.set_password(item.service, account, item.new_value)
        if item.account:
            return keyring.get_password(item.service, item.account)
        if sys.platform == "darwin":
            return find_in_macos_keychain(item.service)
        credential = keyring.get_credential(item.service, None)
        return credential.password if credential else keyring.get_password(item.service, DEFAULT_ACCOUNT)

    if isinstance(keyring.get_keyring(), fail.Keyring | null.Keyring):
        return _Answer(absent=True)
    try:
        return _Answer([value_of(item) for item in items])
    except keyring.errors.InitError:  # a message bus, with no keyring on it
        return _Answer(absent=True)
    except Exception as error:
        return _Answer(failure=type(error).__name__)


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(_serve(msgspec.json.decode(sys.stdin.buffer.read(), type=list[Item]))))
