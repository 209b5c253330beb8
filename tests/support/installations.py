"""A second installation of Barry, whose code a test may change. It borrows this one's dependencies."""

import shutil
import subprocess
import sysconfig
import venv

from tests.support.world import PROJECT, write

RELEASED_PACKAGES = ("actors", "bags", "barry", "protocol")
RELEASE_COMMITS = {"0.1.0": "c338ef8"}


class Installation:
    def __init__(self, folder):
        self.folder, self.code = folder, folder / "code"
        venv.create(folder, symlinks=True)
        [site] = folder.glob("lib/*/site-packages")
        # The code's folder comes first, so it hides the project's own copy.
        write(site / "barry.pth", f"{self.code}\nimport site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
        self.barry = write(folder / "bin/barry", f"#!{folder}/bin/python\nfrom barry.__main__ import main\nmain()\n")
        self.barry.chmod(0o755)

    def install(self, release=None):
        """Over what is there, as pip does. With no release, the project's code as it is now."""
        shutil.rmtree(self.code, ignore_errors=True)
        self.code.mkdir()
        if release:
            archive = subprocess.check_output(
                ["git", "archive", RELEASE_COMMITS[release], *RELEASED_PACKAGES], cwd=PROJECT
            )
            subprocess.run(["tar", "--extract"], input=archive, cwd=self.code, check=True)
        else:
            shutil.copytree(PROJECT / "barry", self.code / "barry")  # it follows the links, as a wheel's build does
        return self
