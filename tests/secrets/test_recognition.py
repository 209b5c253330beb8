"""Which parts of a variable, an env file or a credential file are secret."""

import base64
import random

import pytest

from barry.policy.secrets.formats import format_of, secrets_in_file
from barry.policy.secrets.recognition import secrets_in_value
from barry.protocol.policy import Policy
from barry.secrets.stand_ins import StandIns, stand_in_for

KEY = "Zq8xW2mK9pL4vT7nB3cD"
SETTINGS = """
PORT=3000
DEBUG=true
NODE_ENV=production
API_URL=https://api.example.com/v1/users?page=2
NPM_CONFIG_REGISTRY=https://npm.example.com/
DATABASE_URL=postgres://app:S3cret-pw@localhost:5432/app
REDIS_URL=redis://:S3cret-pw@127.0.0.1:6379/0
TOKEN_TTL=3600
JWT_ALGORITHM=HS256
AUTH_DOMAIN=login.example.com
KEY_FILE=./certs/dev.pem
MAX_TOKENS=4096
AWS_REGION=eu-west-1
NEXT_PUBLIC_STRIPE_KEY=pk_test_51Hx8aB2cD3eF4gH5
GIT_COMMIT=9fceb02d0ae598e95dc970b74767f19372d61af8
MODEL=claude-sonnet-4-5-20250929
MAIL_FROM=Café Team <team@example.com>
NODE_OPTIONS=--max-old-space-size=4096
API_KEY=changeme
"""
SECRETS = f"""
API_KEY=«{KEY}»
DB_PASSWORD=«hunter2»
PIN=«1234»
WHATEVER=«{KEY}»
THING=«ghp_abcdefghijklmnop»
DATABASE_URL=postgres://app:«p@ss/word»@db.example.com/app
SENTRY_DSN=https://«0a1b2c3d4e5f6a7b8c9d»@o1.ingest.example.com/2
HOOK=https://hooks.example.com/services/«{KEY}»
FEED=https://example.com/feed?page=2&token=«abc»
CONNECTION=Server=db.example.com;User Id=app;Password=«hunter2»;
ACCOUNT={{"project": "shop", "private_key": "«{KEY}»"}}
NEXT_PUBLIC_SECRET=«hunter2»
"""
FILES = {
    "quotes": ("/.env", 'export A_KEY=\'«one two»\' # mine\nB_KEY = "«a\\"b»"\nPORT=1\n\nC_KEY=«x#y» # c'),
    "several lines": ("/.env", 'KEY="«-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----»"\nPORT=1\n'),
    "references": ("/.env", "P=«hunter2»\nURL=postgres://app:${P}@db.example.com/app\nTOKEN=${OTHER}\n"),
    "loopback beside it": ("/.env", "DB_HOST=localhost\nDB_PASSWORD=hunter2\nHOST=localhost\nJWT_SECRET=«hunter2»\n"),
    "an old key": ("/.env.local", f"# the old one:\n# API_KEY=«{KEY}»\n"),
    "npm": ("/.npmrc", "registry=https://npm.example.com/\n//a.example/:_authToken=«abc»\n//b/:_authToken=${B}\n"),
    "npm on loopback": ("/.npmrc", "//localhost:4873/:_authToken=abc\n"),
    "gh": ("/gh/hosts.yml", "github.com:\n    users:\n        me:\n            oauth_token: «abc»\n    user: me\n"),
    "netrc": ("/.netrc", "machine a.example login me password «abc»\ndefault\n  login me\n  password «def»\n"),
    "pypi": ("/.pypirc", "[distutils]\nindex-servers =\n    pypi\n[pypi]\nusername = __token__\npassword = «abc»\n"),
    "docker": ("/.docker/config.json", '{"auths": {"ghcr.io": {"auth": "«bWU6YWJj»"}}, "credsStore": "pass"}'),
    "aws": ("/.aws/credentials", "[default]\naws_access_key_id = «AKIAABCDEFGH1234»\naws_secret_access_key = «abc»\n"),
    "git": ("/.git-credentials", "https://me:«abc»@github.com\n"),
    "postgres": ("/.pgpass", "localhost:5432:*:me:abc\ndb.example.com:5432:*:me:«abc»\n"),
    "maven": ("/.m2/settings.xml", "<server><id>a</id><username>me</username><password>«abc»</password></server>"),
}
SAVED_AS = {"plain": str, "CRLF": lambda it: it.replace("\n", "\r\n"), "BOM": lambda it: "\ufeff" + it}


def unmarked(text):
    return text.replace("«", "").replace("»", "")


def marked(text, found):
    for part in sorted(found, reverse=True):
        text = f"{text[: part.start]}«{text[part.start : part.end]}»{text[part.end :]}"
    return text


@pytest.mark.parametrize("line", [*filter(None, (SETTINGS + SECRETS).splitlines())])
def test_a_value(line):
    name, _, value = line.partition("=")
    assert marked(unmarked(value), secrets_in_value(name, unmarked(value))) == value


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize(("path", "text"), FILES.values(), ids=FILES)
def test_a_file(path, text, save):
    saved = unmarked(save(text))
    assert marked(saved, secrets_in_file(format_of(path), saved)) == save(text)


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        ("/.env", "A=1\r\nKEY='open\n", "line 2"),
        ("/.env", f"{KEY}\n", "line 1"),
        ("/.env", "K\0E\0Y\0", "UTF-8"),
        ("/gh/hosts.yml", "github.com:\n  oauth_token: |\n    abc\n", "line 2"),
        ("/.docker/config.json", '{"auths":', "JSON"),
    ],
)
def test_what_can_not_be_parsed_is_refused_with_the_cause(path, text, cause):
    with pytest.raises(ValueError, match=cause):
        secrets_in_file(format_of(path), text)


def test_a_stand_in_has_its_secrets_form_and_nothing_else_of_it():
    generator = random.Random(1)
    for prefix in ("", "ghp_", "sk-ant-api03-", "AKIA"):
        for _ in range(50):
            real = prefix + base64.b64encode(generator.randbytes(generator.randrange(20, 60))).decode()
            stand_in = stand_in_for(real)
            assert (stand_in[: len(prefix)], len(stand_in)) == (prefix, len(real))
            assert base64.b64decode(stand_in[len(prefix) :], validate=True)
            assert real[len(prefix) :][:10] not in stand_in
            assert stand_in != stand_in_for(real)


def test_a_login_in_base64_is_swapped_whether_or_not_a_program_decodes_it():
    text, stand_ins = '{"auths": {"ghcr.io": {"auth": "bWU6YWJj"}}}', StandIns(Policy(workspace="/w", user_home="/h"))
    found = secrets_in_file(format_of("/.docker/config.json"), text)
    shown = stand_ins.in_text(text, found, may_be_used=True, login="docker").split('"')[-2]
    password = base64.b64decode(shown).decode().removeprefix("me:")
    assert {(it.stand_in, it.real, it.hosts) for it in stand_ins.swaps} == {
        (shown, "bWU6YWJj", ("ghcr.io",)),
        (password, "abc", ("ghcr.io",)),
    }
