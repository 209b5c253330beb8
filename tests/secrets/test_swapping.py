import base64

import pytest

from barry.policy.hosts import parse_host
from barry.protocol.keeper import Swap
from barry.secrets.swapping import AnswerFilter, HostSwaps

FAKE, REAL = b"fake/fake+fake-1", b"real/real+real-1"


def swaps_at(host, port=443, *, is_secure=True, hosts=("api.example.com",)):
    return HostSwaps([Swap("KEY", FAKE.decode(), REAL.decode(), hosts)], parse_host(host), port, is_secure=is_secure)


def basic(password):
    return b"Basic " + base64.b64encode(b"me:" + password)


def test_headers_and_the_query_are_swapped_and_the_path_is_not():
    sent = [(b"X-Key", FAKE), (b"Authorization", basic(FAKE))]
    target, headers, _ = swaps_at("api.example.com").in_request(b"/%b?a=fake%%2Ffake%%2Bfake-1" % FAKE, sent)
    assert target == b"/%b?a=real%%2Freal%%2Breal-1" % FAKE
    assert headers == [(b"X-Key", REAL), (b"Authorization", basic(REAL))]


@pytest.mark.parametrize("sent", [b"fake%2ffake%2bfake-1", b"fake/fake%2Bfake-1", b"fake%2Ffake%2bfake%2D1", FAKE])
def test_a_query_is_swapped_however_it_is_encoded(sent):
    target, _, seen = swaps_at("api.example.com").in_request(b"/?a=%b&b=%%2f" % sent, [])
    assert (target, len(seen)) == (b"/?a=real%2Freal%2Breal-1&b=%2f", 1)


@pytest.mark.parametrize("echo", [b"%b%%2f%b%%2b%b-1", b"%b/%b%%2B%b-1"])
def test_an_answer_is_swapped_back_however_it_is_encoded(echo):
    assert swaps_at("api.example.com").in_answer(echo % ((b"real",) * 3)) == echo % ((b"fake",) * 3)


def test_a_stand_in_in_a_path_does_not_count_as_swapped():
    own, other, path = swaps_at("api.example.com"), swaps_at("other.example.com"), b"/fake%2ffake%2bfake-1"
    assert (len(own.in_request(path, [])[2]), len(own.own_in(path))) == (0, 1)
    assert (len(other.in_request(path, [])[2]), len(other.own_in(path))) == (1, 0)


@pytest.mark.parametrize(
    ("host", "value", "name"), [("a.example", REAL, "A"), ("b.example", REAL, "B"), ("c.example", FAKE, "A")]
)
def test_a_shared_stand_in_works_at_each_names_hosts_and_is_reported_once(host, value, name):
    swaps = [Swap(it, FAKE.decode(), REAL.decode(), (f"{it.lower()}.example",)) for it in "AB"]
    _, headers, seen = HostSwaps(swaps, parse_host(host), 443, is_secure=True).in_request(b"/", [(b"K", FAKE)])
    assert (headers, [it.name for it in seen]) == ([(b"K", value)], [name])


@pytest.mark.parametrize(
    ("hosts", "host", "port", "is_secure", "is_swapped"),
    [
        ("api.example.com", "API.example.com.", 443, True, True),
        ("api.example.com", "example.com", 443, True, False),
        ("api.example.com", "x.api.example.com", 443, True, False),
        ("api.example.com", "api.example.com", 80, False, False),
        ("http://api.example.com", "api.example.com", 80, False, True),
        ("api.example.com:8443", "api.example.com", 443, True, False),
        ("localhost:3000", "127.0.0.1", 3000, False, True),
    ],
)
def test_only_a_secrets_own_host_gets_it(hosts, host, port, is_secure, is_swapped):
    _, [(_, value)], seen = swaps_at(host, port, is_secure=is_secure, hosts=(hosts,)).in_request(b"/", [(b"K", FAKE)])
    assert (value, [it.name for it in seen]) == (REAL if is_swapped else FAKE, ["KEY"])


def test_an_answer_is_swapped_back_wherever_it_is_cut():
    answer = b"a %b b real%%2Freal%%2Breal-1 c real/re" % REAL
    for cut in range(len(answer)):
        filter = AnswerFilter(swaps_at("api.example.com"))
        passed = filter.feed(answer[:cut]) + filter.feed(answer[cut:]) + filter.finish()
        assert passed == b"a %b b fake%%2Ffake%%2Bfake-1 c real/re" % FAKE


def test_an_echoed_basic_header_does_not_decode_to_the_secret():
    echoed = swaps_at("api.example.com").in_answer(basic(REAL))
    assert b"real" not in base64.b64decode(echoed[6:])


def test_a_password_that_is_a_word_is_swapped_back_only_in_an_echoed_header():
    swap = Swap("KEY", "uhediskqwert", "jenkins", ("a.example",))
    swaps = HostSwaps([swap], parse_host("a.example"), 443, is_secure=True)
    assert swaps.in_answer(b"heads/jenkins-release Bearer jenkins") == b"heads/jenkins-release Bearer uhedisk"
