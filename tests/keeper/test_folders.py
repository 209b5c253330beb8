from barry.home import Home
from barry.keeper import folders


def test_a_folder_is_not_swept_while_its_keeper_is_making_it_or_is_followed(tmp_path):
    (home := Home(tmp_path / "home")).create()
    with folders.claiming(home):
        (folder := home.sessions / "new").mkdir()
        folders.sweep(home, ())
    folders.sweep(home, ["new"])
    assert folder.exists()
    folders.sweep(home, ())
    assert not folder.exists()
