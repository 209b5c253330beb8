"""A manifest that lost its text is an error that names it, and never a policy with fewer bounds."""

import pytest

from barry.catalog import changes
from barry.catalog.choice import choose_identity
from barry.protocol.identities import AddEntry, RemoveEntry
from barry.protocol.messages import Refusal

DAMAGE = {
    "empty": (b"", "is empty"),
    "blank lines": (b"\n \r\n\n", "is empty"),
    "only its byte-order mark": (b"\xef\xbb\xbf", "is empty"),
    "cut off in its first comment": (b"# yaml-language-ser", "only comments"),
    "NUL-filled": (b"\0" * 80, "NUL bytes"),
    "NUL bytes at its end": (b"name: x\n" + b"\0" * 80, "NUL bytes"),
    "cut off at a heading": (b"bounds:\n", "cut off"),
    "cut off in an indent": (b"bags:\n  ", "cut off"),
}
FILES = {
    "own": "home/identities/me/identity.yaml",
    "parent": "home/identities/parent/identity.yaml",
    "base layer": "home/identities/base/identity.yaml",
    "bag": "bags/team/bag.yaml",
    "extension": "bags/team/extensions/more/bag.yaml",
    "marker": "repo/.barry",
}


@pytest.mark.parametrize("file", FILES.values(), ids=list(FILES))
@pytest.mark.parametrize(("data", "cause"), DAMAGE.values(), ids=list(DAMAGE))
def test_a_damaged_manifest_is_refused_by_name(catalog, file, data, cause):
    def bounds():
        return set(catalog.bounds(choose_identity(catalog.library, None, catalog.root / "repo").name))

    catalog.bag("team")
    catalog.bag("team/more")
    catalog.identity("bounds: [readonly]", "base")
    catalog.identity("inherits: base\nbounds: [safe-git]", "parent")
    catalog.identity("inherits: parent\nbounds: [no-secrets]\nbags: [team: {extensions: [more]}]")
    catalog.write("repo/.barry", "me")
    assert bounds() == {"readonly", "safe-git", "no-secrets"}
    path = catalog.write(file, data)
    with pytest.raises(Refusal, match=f"^{path}: .*{cause}.*Restore it"):
        bounds()


def test_no_cut_inside_a_line_of_a_new_identity_gives_fewer_bounds(catalog):
    whole = b"name: me\ninherits: base\nbounds:\n  - no-secrets\n  - safe-git\n"
    accepted = []
    for length in range(len(whole)):
        catalog.identity(whole[:length])
        try:
            catalog.resolve()
        except Refusal as error:
            message = str(error)
        else:
            accepted.append(whole[:length].split()[-1])
            continue
        assert "me/identity.yaml" in message
    # A cut at the end of a line leaves a valid file, so only a session's summary can show the loss.
    assert set(accepted) == {b"me", b"base", b"no-secrets", b"safe-git"}


@pytest.mark.parametrize("text", ["{}", "bags:\n", "bounds:\n  # - safe-git\n", "bounds:\nbags: []", "bounds: []"])
def test_a_file_that_says_nothing_on_purpose_is_read(catalog, text):
    catalog.identity(text)
    assert catalog.bounds() == {}


def test_a_base_layer_whose_link_is_broken_is_refused(catalog):
    catalog.identity("inherits: base")
    overlay = catalog.identity("bounds: [readonly]", "base")
    overlay.unlink()
    overlay.symlink_to(catalog.root / "dotfiles/base.yaml")
    assert catalog.refusal() == "base/identity.yaml: there is no such file."


@pytest.mark.parametrize("name", ["me", "base"])
def test_an_edit_does_not_make_a_damaged_file_look_whole(catalog, name):
    path = catalog.identity("", name)
    with pytest.raises(Refusal, match="is empty"):
        catalog.edit(AddEntry("bounds", "safe-git"), name)
    assert path.read_bytes() == b""


def test_removing_the_last_entry_leaves_a_file_that_can_be_read_and_edited(catalog):
    catalog.edit(AddEntry("bags", "memory"), "base")
    catalog.edit(RemoveEntry("bags", "memory"), "base")
    assert catalog.library.base_overlay.read_text() == "{}\n"
    assert "memory" in catalog.edit(AddEntry("bags", "memory"), "base").bags


@pytest.mark.parametrize("registry", ['{"format": 1}', None])
@pytest.mark.parametrize("left", ["", "# mine\n"])
def test_a_base_layer_that_the_first_release_emptied_is_migrated_once(catalog, registry, left):
    catalog.write("home/stores/sessions.db", "")
    if registry:
        catalog.write("home/registry.json", registry)
    overlay = catalog.identity(left, "base")
    assert catalog.bounds("base") == {}
    changes.migrate_home(catalog.library)
    assert (overlay.read_text(), catalog.bounds("base")) == (f"{left}{{}}\n", {})
    overlay.write_text("")
    changes.migrate_home(catalog.library)
    assert "is empty" in catalog.refusal("base")
