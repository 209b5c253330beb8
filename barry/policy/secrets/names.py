"""What a name says of its value. Each regex is for a name in lower case, with `_` between its words."""

import re

_CREDENTIAL = (
    r"[a-z0-9]*(?:token|secret|passw(?:or)?d|passphrase|passcode|credential|(?:api|private|access|auth|app|master)key)s?"
    r"|[a-z0-9]*(?<!by)(?<!com)(?<!ask)(?<!over)(?<!multi)(?<!render)pass|[a-z0-9]*pwd?|keys?|creds|pat|pin"
)
_TOPIC = "auth|authorization|salt|pepper|seed|mnemonic|phrase|cookie|signature|bearer|dsn|jwt|otp|license"
"""Such a word may name a secret, or only what a setting is about."""
_GPG_KEY = r"\A(?:gpg_?key(?:_?id)?|(?:debsign_)?keyid|password_store_key)\Z"
"""Names a key in gpg's ring."""
_CREDENTIAL_WORD = re.compile(rf"(?:\A|_)(?:{_CREDENTIAL})\d*(?:\Z|_)")
_SECRET_WORD = re.compile(rf"(?:\A|_)(?:{_CREDENTIAL}|{_TOPIC})\d*(?:\Z|_)")
_SETTING_WORD = re.compile(
    r"_(?:ur[li]|host|domain|endpoint|issuer|audience|file|path|dir|sock|type|mode|method|provider|driver|algorithm|alg"
    r"|header|name|prefix|ttl|timeout|lifetime|expiry|expiration|expires(?:_in)?|in|length|size|limit|rounds|port"
    r"|model|broker|table|alias|mechanism|version|hashers|(?:de)?serializer"
    r"|(?<!\Apassword_)(?<!\Apass_)(?:user(?:name)?|e?mail)"
    r"|enabled|region|seconds|minutes|hours|days|ms|samesite|same_site|strategy|scheme|flow|policy"
    r"|format|encoding|realm|scopes?|callback|redirect|origins?|field|column|helper|process|source|secure|http_?only|hasher|algo"
    r"|storage|location|suffix|(?:client|project|tenant)_id)\Z"
    r"|(?:\A|_)(?:(?:max|min|num)_\w*tokens|(?:auth_(?:backend|guard|db|database)|(?:creds|credential|key|cookie)_store)\Z)"
    r"|(?:\A|_)(?:sort|order|group|partition|shard|range|primary|foreign|index|lookup|cache|routing)_keys?\Z"
    rf"|\Agit_config_key_|\A(?:old)?pwd\Z|{_GPG_KEY}"
)
_PUBLIC_WORD = re.compile(r"(?:\A|_)(?:public|publishable)(?:\Z|_)")
_NEVER_PUBLIC = re.compile("secret|private|passw")
_IDENTIFIER_WORD = re.compile(
    rf"(?:\A|_)(?:id|sha|hash|commit|rev|revision|version|ref|tag|branch|model|image|arn|recipients?|devices|\w*colors)\Z|{_GPG_KEY}"
)

_NUMBER = r"\d{1,10}(?:\.\d+)?"
_UNIT = r" ?(?i:ms|[smhdwy]|[kmg]b)"
_FILE_ENDING = r"\.(?:json|ya?ml|toml|ini|conf|cfg|xml|txt|pem|key|crt|cer|der|pub|p8|p12|pfx|jks|keystore|keytab|sock)"
_USUAL_FOLDER = r"(?:~|\.{1,2}|/(?:home|Users|root|etc|run|var|usr|opt|srv|mnt|tmp|private|app|secrets|workspaces?))/"
_SETTINGS = [
    (re.compile(name), re.compile(value))
    for name, value in (
        # How much, how long or how many
        (
            r"(?:\A|_)(?:max|min|(?:max)?age|exp|len|digits|factor|cost|count|iterations|attempts|retries|window|interval"
            r"|period|duration|validity|leeway|skew|history|strength|threshold|level|bits|bytes"
            r"|expir[a-z]+|ttl|timeout|time|budget|quota|rate|per)(?:\Z|_)|seed\Z|\Aseed_",
            _NUMBER,
        ),
        (rf"\A(?!(?:\w*_)?(?:{_CREDENTIAL})_?\d*\Z)", rf"\d{{1,4}}{_UNIT}"),
        (r"ssh_key\Z", r"id_\w{3,16}"),
        (r"auth\Z", r"(?i)plain|login|basic|digest|ntlm|x?oauth2?|cram[-_]md5"),
        (r"session_cookie\Z", r"[a-z_-]+session"),
        (r"salt\Z", r"\d{1,2}"),
        (r"_tokens\Z", r"\d{1,7}"),
        (
            r"license\Z",
            r"(?i)(?:MIT|ISC|0?BSD|Apache|[AL]?GPL|MPL|EPL|CC0?|Unlicensed?|proprietary)(?:[-v ][\w.+ -]{1,16})?",
        ),
        # Where a key is kept. A password may begin with a slash, and so may base64.
        ("", rf"{_USUAL_FOLDER}(?>(?:[\w.@ -]{{1,24}}/)*)(?:(?>(?:[A-Z]?[a-z_.-]{{2,}}+)*)|[A-Z_]+)\d{{0,5}}"),
        ("", rf"(?=[^/]*/)[\w.@~/% -]+{_FILE_ENDING}"),
        (r"(?:key|credentials|creds|license)\Z", rf"[\w.-]+{_FILE_ENDING}"),
    )
]
"""Names and values that make a setting together, though the name has a secret's word in it."""
_ADDRESS = r"(?>(?:[a-z0-9-]++\.)+){}(?::\d+)?"
_SHORT_WORD = "(?:[A-Z]?[a-z0-9]{0,14}|[A-Z0-9]{0,14})"
_LABELS = [
    (re.compile(name), re.compile(value))
    for name, value in (
        # What a person or a cloud has called something. A service may take a key as a user's name, but a longer one.
        (
            r"(?:\A|_)(?:user|(?:user|log|host)?name|host|profile|env|environment|stage|region|zone|cluster|context"
            r"|namespace|project|bucket|queue|database|schema|prompt(?:_modifier)?)\Z",
            rf"(?![\w-]{{32}})(?>(?:{_SHORT_WORD}[_.@() -])*){_SHORT_WORD}(?::\d+)?",
        ),
        (
            r"(?:host(?:name)?|server|domain|endpoint|addr(?:ess)?|broker)s?\Z",
            rf"(?>(?:{_ADDRESS.format('[a-z]{2,12}')}(?:, ?|\Z))+)",
        ),
        ("", r"(?:[a-z][a-z0-9_]{0,19}\.){2,8}[A-Z][A-Za-z0-9]{0,30}[A-Z][a-z]{4,15}"),  # a class
        ("", _ADDRESS.format("(?:com|net|org|io|dev|app|cloud|internal|local)")),
        ("", rf"[\w.@~/ -]+{_FILE_ENDING}"),
    )
]
"""Names and values that make a setting together, though the value looks random."""
_NEVER_SECRET = re.compile(
    r"BARRY_(SESSION|HOME|BIN|SANDBOXED|UI|TASK|RUN_ID|STEP|ATTEMPT|WORKSPACE|STORE_)\w*|BASH_FUNC_.*|DIRENV_(?!DIFF).*"
    r"|(?i:(https?|all|\w*no)_proxy)|LS_COLORS|PS\d"
)
_OF_THE_DESKTOP = re.compile(
    r"(XDG|DBUS|TERM|ITERM|TMUX|KITTY|WEZTERM|GNOME|KDE|VSCODE|SSH|NIX|STARSHIP|ATUIN|MISE|_)_?\w*|.*PATH"
)


def is_never_a_secret(variable: str) -> bool:
    return bool(_NEVER_SECRET.fullmatch(variable))


def is_the_desktops(variable: str) -> bool:
    """Its random value identifies a window or a build."""
    return bool(_OF_THE_DESKTOP.fullmatch(variable)) and not has_secret_name(variable)


def words_of(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+", "_", name[-200:]).lower()


def has_secret_name(name: str) -> bool:
    words = words_of(name)
    is_public = _PUBLIC_WORD.search(words) and not _NEVER_PUBLIC.search(words)
    return bool(_SECRET_WORD.search(words)) and not _SETTING_WORD.search(words) and not is_public


def names_a_credential(name: str) -> bool:
    """As `API_TOKEN` does, and `AUTH_SERVER` doesn't."""
    return has_secret_name(name) and bool(_CREDENTIAL_WORD.search(words_of(name)))


def names_something_public(name: str) -> bool:
    words = words_of(name)
    return bool(_PUBLIC_WORD.search(words) or _IDENTIFIER_WORD.search(words))


def is_a_setting(name: str, value: str) -> bool:
    """Whether the two together clear a name or a value that alone would be taken for a secret's."""
    words, table = words_of(name), _SETTINGS if has_secret_name(name) else _LABELS
    return any(values.fullmatch(value) and names.search(words) for names, values in table)
