"""npm is given a `cafile` only if it has one without Barry, since it then ignores `NODE_EXTRA_CA_CERTS`."""

import pytest

from barry.sandbox.certificates import trusted_by
from barry.sandbox.git.user_settings import GitSettings
from tests.support.world import write

CERTIFICATE = "-----BEGIN CERTIFICATE-----\nabc\n-----END CERTIFICATE-----\n"
CAFILE, BUILT_IN = "cafile={root}/company.crt", "node/lib/npm/npmrc"


@pytest.mark.parametrize(
    ("files", "variables", "has_cafile"),
    [
        ({"etc/npmrc": CAFILE}, {}, False),
        ({"etc/npmrc": CAFILE, BUILT_IN: "globalconfig={root}/etc/npmrc"}, {}, True),
        ({"etc/npmrc": CAFILE, ".npmrc": "prefix={root}"}, {}, True),
        ({"etc/npmrc": CAFILE}, {"NPM_CONFIG_GLOBALCONFIG": "etc/npmrc"}, True),
        ({"node/etc/npmrc": CAFILE}, {}, True),
        ({"node/etc/npmrc": CAFILE}, {"npm_config_prefix": "other"}, False),
        ({".npmrc": 'cafile = "~/company.crt"'}, {}, True),
        ({".npmrc": CAFILE}, {"NPM_CONFIG_USERCONFIG": "other"}, False),
        ({}, {"NPM_CONFIG_CAFILE": "company.crt"}, True),
    ],
)
def test_only_the_files_that_this_npm_reads_count(tmp_path, files, variables, has_cafile):
    for name, text in {"company.crt": CERTIFICATE, **files}.items():
        write(tmp_path / name, text.format(root=tmp_path))
    for name in ("node/bin/node", "node/lib/npm/bin/npm-cli.js"):
        write(tmp_path / name, "").chmod(0o755)
    (tmp_path / "node/bin/npm").symlink_to("../lib/npm/bin/npm-cli.js")
    paths = {"HOME": "", "PATH": "node/bin", "GIT_SSL_CAINFO": "company.crt", **variables}
    environment = {name: str(tmp_path / path) for name, path in paths.items()}

    trusted = trusted_by(environment, GitSettings(tmp_path, environment))

    assert trusted.get("npm_config_cafile") == (CERTIFICATE if has_cafile else None)
