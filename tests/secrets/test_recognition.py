"""Which parts of a variable, an env file or a credential file are secret."""

import base64
import random

import pytest

from barry.policy.secrets.formats import format_of, may_hold_a_secret, secrets_in_file
from barry.policy.secrets.git_settings import secrets_in_git_config, secrets_in_git_setting
from barry.policy.secrets.recognition import secrets_in_value
from barry.protocol.policy import Policy
from barry.sandbox.git.real_logins import with_real_logins
from barry.secrets.stand_ins import StandIns, stand_in_for

KEY = "Zq8xW2mK9pL4vT7nB3cD"
UUID = "3f2a1b9c-8d7e-4f60-a1b2-c3d4e5f60718"
FEED = f"pkgs.dev.azure.com/acme/{UUID}/_packaging/{UUID}/npm/registry/"
SETTINGS = f"""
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
JAVA_TOOL_OPTIONS=-XX:+UseG1GC
JAVA_OPTS=-Xmx2048m -XX:+UseG1GC -XX:MaxRAMPercentage=75.0 -Dfile.encoding=UTF-8
GRADLE_OPTS=-Dorg.gradle.jvmargs="-Xms1024m -XX:G1HeapRegionSize=16m"
COOKIE_MAX_AGE=86400
SEED=42
RANDOM_SEED=20240101
JWT_EXP=3600
JWT_EXPIRE=3600
JWT_COOKIE_EXPIRE=30
JWT_ACCESS_EXPIRATION_TIME=3600
BCRYPT_SALT=10
GPGKEY=3AA5C34371567BD2
GPG_KEY_ID=3AA5C34371567BD2
GCM_CREDENTIAL_STORE=gpg
LSCOLORS=Gxfxcxdxbxegedabagacad
SSH_KEY=id_ed25519
NPM_TOKEN=op://dev/npm/token
TOKENS_PER_MINUTE=90000
OUTPUT_TOKENS=1024
LLM_TOKEN_BUDGET=4000
COOKIE_SECURE=auto
PASSWORD_HASHER=argon2
PLAN=Basic Subscription
AUTH_USER_MODEL=accounts.User
DEFAULT_FILE_STORAGE=storages.backends.s3boto3.S3Boto3Storage
SPRING_JPA_DATABASE_PLATFORM=org.hibernate.dialect.MySQL8Dialect
SPRING_KAFKA_PRODUCER_KEY_SERIALIZER=org.apache.kafka.StringSerializer
AWS_S3_SIGNATURE_VERSION=s3v4
AUTH_PASSWORD_RESET_TOKEN_TABLE=password_reset_tokens
SESSION_COOKIE=myapp_session
SERVER_SSL_KEY_ALIAS=tomcat
JWT_SECRET_KEY=%kernel.project_dir%/config/jwt/private.pem
MONGO_AUTH_DB=admin
MONGO_AUTH_MECHANISM=SCRAM-SHA-256
SMTP_AUTH=plain
COOKIE_MAXAGE=86400000
SEED_USERS=100
SPRING_DATASOURCE_URL=jdbc:postgresql://localhost:5544/app?password=app123
SHOP_DSN=host=localhost port=5544 user=app password=app123
JWT_REFRESH=7d
OTP_DIGITS=6
PASSWORD_MIN_LEN=8
PASSWORD_HISTORY=5
SALT_WORK_FACTOR=10
AUTH_STRATEGY=jwt
SORT_KEY=created_at
LICENSE=MIT
LICENSE=Apache-2.0
DB_HOST=mydb.c9akciq32xyz.us-east-1.rds.amazonaws.com
CACHE=shop.a1b2c3.0001.use1.cache.amazonaws.com:6379
KAFKA_BROKERS=b-1.a1b2c3d4.kafka.example.de:9092,b-2.a1b2c3d4.kafka.example.de:9092
AUTH_CALLBACK=https://app.example.com/callback
AUTH_SERVER=https://login.example.com/authorize
GOOGLE_APPLICATION_CREDENTIALS=config/service-account.json
GOOGLE_APPLICATION_CREDENTIALS=shop-1a2b3c4d5e6f.json
SSL_KEY=certs/dev.key
DB_PASSWORD=/run/secrets/db
USER=ab12cde3
AWS_PROFILE=dev2024a1
CONDA_DEFAULT_ENV=py311cu121
HOSTNAME=3f2a1b9c8d7e
CACHE_BYPASS=always
GIT_ASKPASS=ksshaskpass
NPM_CONFIG_REGISTRY=https://npm.example.com/{UUID}/
FEED=https://{FEED}
"""
SECRETS = f"""
PASSWORD_EMAIL=«sunshine42»
RECOVERY_PHRASE=«test walk nut»
REDIS_ARGS=--requirepass «sunshine45»
CONN=Server=db.example.com;User Id=sa;Password=«correct horse battery»;Encrypt=true
CONN=host=db.example.com password=«'hun ter'» dbname=app
PIN=«123»
SMTP_URL=smtps://me@example.com:«hunter»@smtp.example.com:465
AUTH_HEADER=«Bearer plaintoken»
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
AWS_SECRET_ACCESS_KEY=«/canary10/K7MDENG/bPxRfiCYEXAMPLEKEY»
DB_PASSWORD=«/canary11.x»
DB_PASSWORD=«hunter.key»
DB_PASSWORD=«{{a=b}}»
DB_PASSWORD=«123»
DB_PASSWORD_2=«123»
DB_PASSWORD_PROD=«123»
API_KEY=«/app/{KEY}»
DB_HOST=«me:aB3dE5gH7j@db.example.com»
APP_ENV=«aB3dE5gH7j»
PIN_CODE=«1234»
CONNECTION=Server=db.example.com;Password=«/hunter2»;
DBPASS=«canarysix»
SMTPPASS=«canaryeight»
DBPWD=«hunter»
PASSWORD2=«hunter»
SEED=«zoo zoo wrong»
LICENSE=«ABCD-EFGH-IJKL»
COSMOS_PRIMARY_KEY=«{KEY}»
SMTP_USER=«{KEY}»
SMTP_USER=«{UUID}»
API_TOKENS={{"alice":"«canarytwentyseven»"}}
API_TOKENS={{"«{KEY}»": "«alice»"}}
API_KEYS=["«one»", "«two»"]
CONFIG={{"tokens": ["«one»"], "pin": «1234», "port": 80, "mode": "fast"}}
CONFIG={{'password': '«hunter»', 'mode': 'fast'}}
GOOGLE_CREDENTIALS={{"type": "service_account", "project_id": "shop", "private_key": "«abc»"}}
FIREBASE={{\\"private_key\\":\\"«canary28»\\",\\"type\\":\\"account\\"}}
JAVA_OPTS=-XX:+UseG1GC -Ddb.password=«hunter»
ARGUMENTS=--port=80 --password «hunter»
SECRET_HOOK=«https://hooks.example.com/word»
SLACK_WEBHOOK_URL=https://hooks.slack.com/services/T000/B000/«{KEY}»
TEAMS_URL=https://acme.webhook.office.com/webhook/«{UUID}»
NPM_CONFIG_REGISTRY=https://npm.fury.io/«{KEY}»/acme/
NPM_CONFIG_REGISTRY=https://www.myget.org/F/acme/auth/«{UUID}»/npm/
MIRROR=http://me:«ghp_abcdefghijklmnop»@localhost:3000/app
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
    "the project's own address": (
        "/.env",
        "STRIPE_WEBHOOK_URL=http://localhost:3000/stripe\nSTRIPE_WEBHOOK_SECRET=«whsec_canary2Ab3Cd4Ef5»\n"
        "ACME_CLIENT_URL=http://localhost:3000\nACME_CLIENT_SECRET=«abc»\n",
    ),
    "a hosted service": (
        "/.env",
        "GITHUB_CLIENT_URL=http://localhost\nGITHUB_CLIENT_SECRET=«abc»\nOPENAI_BASE_URL=http://localhost:4000\n"
        "OPENAI_API_KEY=«def»\nLLM_URL=http://localhost:4000\nLLM_KEY=«sk-proj-abcdefghij»\n"
        "MEILI_URL=http://localhost:7700\nMEILI_KEY=ghi\n",
    ),
    "set twice": ("/.env", "DB_HOST=db.example.com\nDB_PASSWORD=«abc»\nDB_HOST=localhost\nDB_PASSWORD=def\n"),
    "a local database's password": (
        "/.env",
        "POSTGRES_PASSWORD=p@ss1\nDATABASE_URL=postgres://app:p%40ss1@localhost/app\nSMTP_PASSWORD=«other»\n",
    ),
    "commands": (
        "/.envrc",
        'export GH_TOKEN="$(gh auth token)"\nA_KEY=$(pass show a)\nB_KEY="$(cat "$HOME/b")"\n'
        'C_KEY="$(login --password «abc»)"\nD_KEY="«$(echo abc)»"\nE_KEY=\'«$(abc d)»\'\n',
    ),
    "a command with a login": ("/.envrc", 'A_KEY="«$(curl -u me:abc a.example)»"\n'),
    "base64 on the next line": ("/.kube/config", f"user:\n  token:\n    «{KEY}==»\n"),
    "a comment after a list": ("/.yarnrc.yml", "unsafeHttpWhitelist: [localhost] # ours\nnpmAuthToken: «abc»\n"),
    "escaped JSON": ("/prod.env.bak", 'FIREBASE="{\\"private_key\\":\\"«canary28»\\"}"\n'),
    "direnv's own": ("/.envrc.local", "export API_KEY=«abc»\n"),
    "flask": ("/.flaskenv", "FLASK_APP=app\nSECRET_KEY=«abc»\n"),
    "an editor's copy": ("/.env~", "API_KEY=«abc»\n"),
    "npm's feed": ("/.npmrc", f"registry=https://{FEED}\n//{FEED}:_authToken=«abc»\n"),
    "a login's path": ("/.npmrc", "@a:registry=https://a.example/a1b2c3d4/\n//a.example/a1b2c3d4/:_authToken=«abc»\n"),
    "pnpm": ("/pnpm/auth.ini", "//a.example/:_authToken=«abc»\n"),
    "yarn 1": ("/.yarnrc", '# yarn\nregistry "https://a.example/"\n"//a.example/:_authToken" "«abc»"\n--silent true\n'),
    "yarn": ("/.yarnrc.yml", 'unsafeHttpWhitelist: ["localhost"]\nnpmAuthToken: «abc»\nplugins:\n  - ./a.cjs\n'),
    "bun": ("/.bunfig.toml", '[install.scopes]\nacme = { url = "https://a.example/", token = "«abc»" }\n'),
    "pip": (
        "/pip/pip.conf",
        "[global]\nindex-url = https://me:«abc»@a.example/simple\nextra-index-url =\n"
        "    https://me:«def»@b.example/simple?a=b\n    https://c.example/simple\n"
        "trusted-host = a.example\n  b.example\n",
    ),
    "uv": (
        "/uv/uv.toml",
        'cache-keys = [{ file = "a.toml" }]\nextra-index-url = [\n  "https://me:«abc»@a.example/",\n'
        '  "https://b.example/", "https://me:«def»@c.example/",\n]\n[[index]] # ours\nurl = "https://me:«ghi»@d.example/"\n',
    ),
    "pypi's servers": (
        "/.pypirc",
        "[distutils]\nindex-servers =\n  acme_internal\n[acme_internal]\npassword = «abc»\n",
    ),
    "a value on the next line": ("/.kube/config", "users:\n- user:\n    token:\n      «abc»\n"),
    "eks": (
        "/.kube/config",
        "preferences: {}\nusers:\n- name: arn:aws:eks:us-east-1:111122223333:cluster/shop\n  user:\n    exec:\n"
        "      args:\n      - --region\n      - us-east-1\n      - get-token\n      - --client-secret\n      - «abc»\n"
        "      - --password=«def»\n      env:\n      - name: AWS_PROFILE\n        value: dev2024a1\n"
        "      - name: API_TOKEN\n        value: «ghi»\n",
    ),
    "gradle": ("/gradle.properties", "org.gradle.jvmargs=-Xmx2048m -XX:+UseG1GC\nsigning.password=«abc»\n"),
    "mysql": (
        "/.my.cnf",
        "[client]\npassword=abc\nhost=localhost\n[clientprod]\nhost=db.example.com\npassword=«def»\n",
    ),
    "mysql, inherited": ("/.my.cnf", "[client]\nhost=localhost\npassword=«abc»\n[mysqldump]\nhost=db.example.com\n"),
    "mysql, with no host": ("/.my.cnf", "!includedir /etc/mysql\n[client]\nskip_ssl\npassword=«abc»\n"),
    "postgres's services": (
        "/.pg_service.conf",
        "[a]\nhost=db.example.com\npassword=«abc»\n[b]\nhost=::1\npassword=d\n",
    ),
    "dbt": (
        "/.dbt/profiles.yml",
        "shop:\n  outputs:\n    dev:\n      host: localhost\n      pass: abc\n    prod:\n      host: db.example.com\n"
        "      pass: «def»\n    ci:\n      password: \"{{ env_var('PASSWORD') }}\"\n",
    ),
    "nuget": (
        "/NuGet/NuGet.Config",
        f'<configuration><packageSources><add key="a" value="https://{FEED}" /></packageSources>\n'
        '<apikeys><add key="https://a.example" value="«abc»" /></apikeys><a><add key="Username" value="me" />\n'
        '<add value=\'«d>f»\' key="ClearTextPassword" /><add key="Password" value="%PASSWORD%" /></a></configuration>',
    ),
    "a token for a hosted account, beside a local address": (
        "/.env",
        "SUPABASE_URL=http://localhost:54321\nSUPABASE_ACCESS_TOKEN=«sbp_0123456789abcdef»\n",
    ),
    "a dollar in a password": ("/.env", "A=1\nDB_PASSWORD=«Xk29$FLQ8ZP1W»\nAPI_KEY=«x»$A\nMY_KEY=$OTHER\n"),
    "aws settings": (
        "/.aws/config",
        "[default]\nsso_start_url = https://d-9a8b7c6d5e.awsapps.com/start\ncredential_process = login a1b2c3\n"
        "s3 =\n  max_queue_size = 10\naws_secret_access_key = «abc/def»\n",
    ),
    "ngrok": ("/ngrok/ngrok.yml", 'version: "3"\nagent:\n  authtoken: "«abc»"\n'),
    "bash": (
        "/.bashrc",
        f"export API_KEY='«abcdef»' EDITOR=vim; DB=postgres://a:«pw»@db.example/a\nexport MY_TOKEN=$(pass show a)\n"
        f'alias me="curl -u «ghp_{KEY}»: a.example"\nHISTTIMEFORMAT="%F2x8Q "\nkey=abc\nexport SSH_KEY=~/.ssh/id_rsa\n'
        "PS1='[a1B2c3D4]'\nexport PGHOST=localhost PGPASSWORD=hunter2\nalias x=npm_config_something_long\n",
    ),
    "escapes and lower case": (
        "/.profile",
        f'export TF_VAR_db_password=«hunter2» my_key=«{KEY}» DB_PASSWORD="«hunter\\$x»" THEME={KEY}\n'
        "local key=sorted\n",
    ),
    "a script of secrets": ("/.secrets", "if true; then\n  export API_KEY=«abcdef»\nfi\n"),
    "fish": ("/fish/config.fish", "set -gx API_KEY «abcdef»\nset -gx EDITOR vim\n"),
    "fish's own list": (
        "/fish/fish_variables",
        "SETUVAR --export API_KEY:«sk\\x2dproj\\x2dabc»\nSETUVAR fish_key:abcdef1\n",
    ),
    "another kubeconfig": ("/.kube/configs/prod", "users:\n- user:\n    token: «abc»\n"),
    "kaggle": ("/.kaggle/kaggle.json", '{"username": "me", "key": "«abc»"}'),
    "supabase": ("/.supabase/access-token", "«sbp_abc»\n"),
    "gemini": ("/.gemini/oauth_creds.json", '{"refresh_token": "«1//abc»", "token_type": "Bearer", "expiry_date": 17}'),
    "composer": (
        "/app/auth.json",
        '{"github-oauth": {"github.com": "«abc»"}, "http-basic": {"a.example": {"username": "me", "password": "«d»"}}}',
    ),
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
        ("/uv/uv.toml", 'password = """\nabc\n"""\n', "line 1"),
        ("/.yarnrc.yml", "a: {b: 1,\n  token: abc}\n", "line 1"),
        ("/.pypirc", f"[pypi]\n{KEY}\n", "line 2"),
        ("/.pypirc", "[pypi]\nusername = me\n  password abc\n", "line 3"),
        ("/NuGet.Config", '<add key="Password" value="abc />', "form"),
        ("/auth.json", '{"cookies": [{"value": "abc"}]}', "kind"),
    ],
)
def test_what_can_not_be_parsed_is_refused_with_the_cause(path, text, cause):
    with pytest.raises(ValueError, match=cause):
        secrets_in_file(format_of(path), text)


@pytest.mark.parametrize(
    "text",
    [
        "DB=«hunter»\n# DB=«older»\nNAME=hunter\n",
        "DB_HOST=localhost\nDB_PASSWORD=«hunter»\nDB=«hunter»\nURL=postgres://app:«hunter»@localhost/app\n",
        "DB=https://api.example.com/x?word=«canaryword»\n",
        "DB=https://api.example.com/v1/«canaryword»\n",
        "DB=«https://canaryword.example.com»\n",
        "DB=postgres://app:«hunter»@db.example.com/shop?sslmode=require\n",
        "DB=${OTHER}\n",
    ],
)
def test_a_name_that_its_owner_calls_a_secret_is_one_in_an_env_file(text):
    assert marked(unmarked(text), secrets_in_file(format_of("/.env"), unmarked(text), {"DB"})) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [('{"password": "Your password"}', False), ("// not JSON", False), ('{"bearer": {"a.example": "abc"}}', True)],
)
def test_only_composers_auth_json_holds_a_secret(text, expected):
    assert may_hold_a_secret("/app/auth.json", text) == expected


@pytest.mark.parametrize(
    ("key", "value", "secrets"),
    [
        ("remote.origin.url", "https://me:hunter2@github.com/me/app", ["hunter2"]),
        ("remote.origin.url", f"https://me@dev.azure.com/{UUID}/app", []),
        ("remote.origin.url", "git@github.com:me/app", []),
        (f"url.https://{KEY}@github.com/.insteadof", "https://github.com/", [KEY]),
        ("http.https://github.com/.extraheader", "AUTHORIZATION: basic bWU6YWJj", ["abc", "bWU6YWJj"]),
        ("http.extraheader", "Private-Token: hunter2", ["hunter2"]),
        ("http.extraheader", "X-Team: payments", []),
        ("sendemail.smtppass", "hunter2", ["hunter2"]),
        ("user.signingkey", "0A1B2C3D4E5F6A7B", []),
    ],
)
def test_a_setting_of_gits(key, value, secrets):
    assert list(secrets_in_git_setting(key, value)) == secrets


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            '[remote "a"]\r\nurl = https://me:main@a.example:8443/x\r\n[branch "main"]\r\nmerge = main',
            [("main", ("a.example:8443",))],
        ),
        (f'[url "http://{KEY}@a.example/"]\ninsteadOf = a:', [(KEY, ("http://a.example",))]),
        ('[http "https://a.example"]\nextraHeader = "Private-Token: hunter2" # mine', [("hunter2", ("a.example",))]),
        ("[http]\nextraHeader = Private-Token: hunter2", [("hunter2", ())]),
        (f"[core]\n# url = https://me:{KEY}@a.example/x", [(KEY, ())]),
        ('[remote "a"]\nurl = http://me:hunter2@localhost:3000/x', []),
        ("[transcrypt]\npassword = hunter2\n[alias]\nkey = log -1", []),
        (
            f"[a]\nurl = https://{KEY}@a.example\nurl = https://{KEY}@b.example",
            [(KEY, ("a.example", "b.example"))] * 2,
        ),
        ("[sendemail]\nsmtpPass = hunter2", [("hunter2", ())]),
        ("[http]\nproxy = socks5://me:hunter2@a.example", []),
        (f"[user]\nsigningkey = ssh-ed25519 {KEY}\nemail = 1234567+me@users.noreply.github.com", []),
        ('[credential "https://a.example"]\nhelper = !gh auth git-credential\nusername = me\nuseHttpPath', []),
    ],
)
def test_a_git_configurations_logins_and_their_hosts(text, expected):
    assert [(text[it.start : it.end], it.hosts) for it in secrets_in_git_config(text)] == expected


def test_a_password_beside_a_jdbc_url_on_loopback_stays_real():
    text = "DB_URL=jdbc:postgresql://{}:5544/app\nDB_PASSWORD=app123\n"
    assert [len(secrets_in_file(format_of("/.env"), text.format(it))) for it in ("localhost", "a.example")] == [0, 1]


def test_djangos_mail_password_is_a_secret_though_a_local_database_has_it_too():
    text = "DATABASE_URL=postgres://u:pw1@localhost/db\nEMAIL_HOST=smtp.example.com\nEMAIL_HOST_PASSWORD=pw1\n"
    assert [it.name for it in secrets_in_file(format_of("/.env"), text)] == ["EMAIL_HOST_PASSWORD"]


def test_a_real_login_is_not_joined_to_another_hosts_address():
    real, shown = (f'[remote "a"]\nurl = https://me:{key}@a.example\n'.encode() for key in (KEY, KEY[::-1]))
    with pytest.raises(ValueError, match="stand-in"):
        with_real_logins(shown.replace(b"url", b"url = https://b.example/\\\nurl"), shown, real)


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
