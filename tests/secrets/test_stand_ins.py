"""Which of a session's variables get stand-ins, and which stand-ins are the same."""

from urllib.parse import unquote

import pytest

from barry.protocol.policy import Bound, Policy, Rule
from barry.secrets.stand_ins import StandIns

KEY = "Zq8xW2mK9pL4vT7nB3cD"


def stand_ins(**settings):
    bound = Bound("mine", rules={"secrets.standIn": (Rule("*"),)})
    return StandIns(Policy(workspace="/w", user_home="/h", bounds=(bound,), **settings))


@pytest.mark.parametrize(
    "variables",
    [
        {"BARRY_TASK": KEY, "BARRY_RUN_ID": KEY},
        {"DB_HOST": "localhost", "DB_PASSWORD": KEY},
        {"npm_config_no_proxy": "a1b2c3d4", "npm_config_proxy": "http://proxy.example.com:1"},
    ],
)
def test_what_stays_real(variables):
    assert stand_ins().in_variables(variables, (), {}) == variables


@pytest.mark.parametrize(
    "variables",
    [
        {"OPENAI_BASE_URL": "http://localhost:4000", "OPENAI_API_KEY": "canary"},
        {"npm_config_https_proxy": "http://me:canary@proxy.example.com:1"},
        {"SCRAPER_PROXY": "http://me:canary@proxy.example.com:1"},
        {"DECLARED": "https://api.example.com/x?code=canary"},
        {"DECLARED": "https://api.example.com/canary"},
        {"DECLARED": "canary", "DATABASE_URL": "postgres://app:canary@localhost/app"},
    ],
)
def test_what_is_replaced(variables):
    assert "canary" not in str(stand_ins().in_variables(variables, ["DECLARED"], {}))


def test_equal_secrets_stay_equal_and_each_name_keeps_its_own_hosts():
    session = stand_ins(secret_hosts={"SERVER_API_KEY": ("a.example",)})
    given = session.in_variables({"SERVER_API_KEY": KEY, "CLIENT_API_KEY": KEY}, (), {})
    assert given["SERVER_API_KEY"] == given["CLIENT_API_KEY"] != KEY
    assert {it.name: it.hosts for it in session.swaps} == {"SERVER_API_KEY": ("a.example",), "CLIENT_API_KEY": ()}


@pytest.mark.parametrize("order", [list, reversed])
def test_a_password_stays_equal_to_its_encoded_form_in_a_url(order):
    variables = [("DB_PASSWORD", "p@ss!word"), ("URL", "postgres://app:p%40ss%21word@db.example.com/app")]
    given = stand_ins().in_variables(dict(order(variables)), (), {})
    assert unquote(given["URL"]) == f"postgres://app:{given['DB_PASSWORD']}@db.example.com/app"
    assert "word" not in given["URL"]
