import pytest

from barry.catalog import changes
from barry.catalog.choice import choose_identity
from barry.protocol import identities as messages
from barry.protocol.messages import Refusal


@pytest.fixture
def repository(catalog):
    catalog.identity("bounds: [b: {description: d, deniedTools: [Bash]}]", "strict")
    catalog.identity("{}")
    return catalog.write("repo/.git/HEAD", "").parent.parent


@pytest.mark.parametrize(
    "data", [b"me", b"me\r\n", b"\xef\xbb\xbfme\n", "me\r\n".encode("utf-16"), b"# ours\n\n me \n"]
)
def test_a_marker_is_read_however_it_was_saved(catalog, repository, data):
    catalog.write("repo/.barry", data)
    assert choose_identity(catalog.library, None, repository / "src").name == "me"


@pytest.mark.parametrize("text", ["name: me", "me\nstrict", "mee"])
def test_a_wrong_marker_is_an_error_at_its_line(catalog, repository, text):
    catalog.write("repo/.barry", text)
    with pytest.raises(Refusal, match=r"repo/\.barry:1: "):
        choose_identity(catalog.library, None, repository)


def test_a_namesake_does_not_stand_in_for_a_dropped_bound(catalog, repository):
    catalog.identity("bounds: [b: {description: d, deniedTools: [Read]}]")
    catalog.write("repo/.barry", "me")
    changes.use_identity(catalog.library, messages.UseIdentity("strict"))
    chosen = choose_identity(catalog.library, None, repository)
    assert chosen.unconfirmed == ["b"]
    changes.confirm_choice(catalog.library, messages.ConfirmChoice(str(repository), chosen))
    assert choose_identity(catalog.library, None, repository).unconfirmed == []
    changes.delete_identity(catalog.library, messages.DeleteIdentity("me"))
    catalog.identity("{}")
    assert choose_identity(catalog.library, None, repository).unconfirmed == ["b"]


def test_a_new_identity_is_a_name_and_a_parent(catalog):
    changes.create_identity(catalog.library, messages.CreateIdentity("work"))
    assert (catalog.home.identities / "work/identity.yaml").read_text() == "name: work\ninherits: base\n"


@pytest.mark.parametrize(("title", "words"), [("Base", "belongs to"), ("barry", "belongs to"), ("???", "letters")])
def test_a_refused_name_creates_nothing(catalog, title, words):
    with pytest.raises(Refusal, match=words):
        changes.create_identity(catalog.library, messages.CreateIdentity(title))
    assert list(catalog.home.identities.iterdir()) == []


def test_a_parent_cannot_be_deleted(catalog):
    catalog.identity("{}", "parent")
    catalog.identity("inherits: parent")
    with pytest.raises(Refusal, match="`me` inherits from `parent`"):
        changes.delete_identity(catalog.library, messages.DeleteIdentity("parent"))


def test_a_bag_installed_under_another_name_takes_that_prefix(catalog):
    text = "name: a\nenforce: [a:b]\nbounds: {b: {description: d, bound: {deniedTools: [Bash]}}}"
    folder = catalog.write("elsewhere/bag.yaml", text).parent
    changes.install_bag(catalog.library, messages.InstallBag(str(folder), "team"))
    catalog.identity("bags: [team]")
    assert list(catalog.bounds()) == ["team:b"]
    with pytest.raises(Refusal, match="in use by `me`"):
        changes.uninstall_bag(catalog.library, messages.UninstallBag("team"))


@pytest.mark.parametrize(("path", "words"), [("x", "no bag named `zzz`"), ("x/bag.yaml", "a bag is a folder")])
def test_a_refused_bag_is_not_installed(catalog, path, words):
    catalog.write("x/bag.yaml", "name: x\nrequires: [zzz]")
    with pytest.raises(Refusal, match=words):
        changes.install_bag(catalog.library, messages.InstallBag(str(catalog.root / path)))
    assert catalog.library.registry.bags == {}
