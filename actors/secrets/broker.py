"""`secrets.broker`: the only reader of secret sources, and the issuer of Barry's own credentials."""

from barry.actors.base import HomeActor, with_library
from barry.actors.runtime.actor import handles, subscribes_to
from barry.actors.secrets.token_store import Tokens
from barry.home import NoSecret, write_atomically
from barry.manifests.identity import BASE
from barry.manifests.inheritance import Identity
from barry.protocol import secrets
from barry.protocol.mcp import Login
from barry.protocol.messages import Refusal, Sender
from barry.protocol.secrets import RevealedSecrets, SecretInfo
from barry.secrets import sources, tokens
from barry.secrets.vault import Vaults
from barry.stores import schemas
from barry.stores.store import StoreError, is_damage, open_store


class Broker(HomeActor):
    address = secrets.ADDRESS

    async def start(self) -> None:
        self._vaults = Vaults(self.home)
        self._by_session: dict[str, RevealedSecrets] = {}
        try:
            self.home.secret()
        except NoSecret:
            self._renew_secret()
        try:
            # The tokens are kept beside the vault and not among the stores, so a restore can't revive one.
            self._tokens = Tokens(
                await self.resources.enter_async_context(open_store(self.home.tokens, schemas.TOKENS))
            )
        except StoreError as error:
            if is_damage(error.__cause__):
                raise Refusal(f"{self.home.tokens} is damaged. Delete it, and create your tokens again.") from None
            raise

    def _renew_secret(self) -> None:
        try:
            write_atomically(self.home.secret_file, f"{tokens.new_token()}\n".encode())
        except OSError as error:
            raise Refusal(f"{self.home.secret_file} can't be written: {error.strerror}.") from None

    async def _identity(self, name: str) -> Identity:
        return await with_library(self.home, lambda library: library.identity(name))

    @handles(secrets.RevealSecrets, concurrently=True)
    async def reveal(self, request: secrets.RevealSecrets, sender: Sender) -> RevealedSecrets:
        if request.session in self._by_session:
            return self._by_session[request.session]
        identity = await self._identity(request.identity)
        names = identity.secrets if request.names is None else request.names
        revealed = await sources.reveal(identity, names, self._vaults)
        if request.session:
            self._by_session[request.session] = revealed
        return revealed

    @subscribes_to(secrets.Revoked)
    async def forget_session(self, event: secrets.Revoked) -> None:
        self._by_session.pop(event.holder, None)

    @handles(secrets.ListSecrets, concurrently=True)
    async def list_secrets(self, request: secrets.ListSecrets, sender: Sender) -> list[SecretInfo]:
        identity = await self._identity(request.identity)
        problems = (await sources.reveal(identity, identity.secrets, self._vaults)).problems
        return [_describe(identity, name, problems.get(name)) for name in identity.secrets]

    @handles(secrets.SetSecret, concurrently=True)
    async def set_secret(self, request: secrets.SetSecret, sender: Sender) -> SecretInfo:
        identity = await self._identity(request.identity)
        await sources.store(identity, request.name, request.value, self._vaults)
        return _describe(identity, request.name, None)

    @handles(secrets.ListVaults, concurrently=True)
    async def list_vaults(self, request: secrets.ListVaults, sender: Sender) -> list[secrets.VaultInfo]:
        return await self._vaults.describe()

    @handles(secrets.CreateVault, concurrently=True)
    async def create_vault(self, request: secrets.CreateVault, sender: Sender) -> None:
        await self._vaults.create(request.vault)

    @handles(secrets.DeleteVault, concurrently=True)
    async def delete_vault(self, request: secrets.DeleteVault, sender: Sender) -> None:
        await self._vaults.drop(request.vault)

    @handles(secrets.SetItem, concurrently=True)
    async def set_item(self, request: secrets.SetItem, sender: Sender) -> None:
        sources.check_value(request.value)
        await self._vaults.set(request.vault, request.item, request.field, request.value)

    @handles(secrets.GetItem, concurrently=True)
    async def get_item(self, request: secrets.GetItem, sender: Sender) -> str:
        if (value := await self._vaults.get(request.vault, request.item, request.field)) is None:
            raise Refusal(f"the vault `{request.vault}` has no {request.field} for `{request.item}`.")
        return value

    @handles(secrets.DeleteItem, concurrently=True)
    async def delete_item(self, request: secrets.DeleteItem, sender: Sender) -> None:
        await self._vaults.delete(request.vault, request.item, request.field)

    @handles(secrets.FindLogin, concurrently=True)
    async def find_login(self, request: secrets.FindLogin, sender: Sender) -> Login:
        name = f"oauth.{(await self._identity(request.identity or BASE)).id}"
        command = f"barry --name {request.identity or BASE} bag login {request.bag}"
        return Login(str(self.home.vault / name), await self._vaults.token(name), command)

    @handles(secrets.RotateSecret)
    async def rotate(self, request: secrets.RotateSecret, sender: Sender) -> None:
        self._renew_secret()

    @handles(secrets.IssueToken)
    async def issue_token(self, request: secrets.IssueToken, sender: Sender) -> str:
        return await self._tokens.issue(request.name, request.scopes)

    @handles(secrets.OfferCode)
    async def offer_code(self, request: secrets.OfferCode, sender: Sender) -> str:
        return await self._tokens.offer(request)

    @handles(secrets.RedeemCode)
    async def redeem_code(self, request: secrets.RedeemCode, sender: Sender) -> secrets.DeviceToken:
        return await self._tokens.redeem(request.code)

    @handles(secrets.ListTokens)
    async def list_tokens(self, request: secrets.ListTokens, sender: Sender) -> list[secrets.TokenInfo]:
        return await self._tokens.list_tokens(devices=request.devices)

    @handles(secrets.RevokeToken)
    async def revoke_token(self, request: secrets.RevokeToken, sender: Sender) -> None:
        self.router.publish(secrets.Revoked(await self._tokens.revoke(request.name)))

    @handles(secrets.SignOut)
    async def sign_out(self, request: secrets.SignOut, sender: Sender) -> None:
        await self._tokens.unpair(sender.id)
        self.router.publish(secrets.Revoked(sender.id))

    @handles(secrets.FindToken)
    async def find_token(self, request: secrets.FindToken, sender: Sender) -> Sender | None:
        return await self._tokens.holder(request.token)


def _describe(identity: Identity, name: str, problem: str | None) -> SecretInfo:
    return SecretInfo(name, identity.secrets[name].reference.source, sources.place_of(identity, name), problem)
