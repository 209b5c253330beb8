"""Recognises the folders that package managers fill. Their files are other people's, and are published."""

from barry.policy.disk import Disk

# By name. Where projects also use a name for their own code, one of the listed files must exist too.
_FOLDERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("node_modules", "bower_components", ".pnpm-store", "site-packages", "dist-packages"), ()),
    "vendor": ("autoload.php", "modules.txt", "bundle/ruby"),  # Composer, Go, Bundler
    "unplugged": ("../../.pnp.cjs",),  # Yarn
    "Pods": ("Manifest.lock",),  # CocoaPods
    "deps": ("../mix.lock",),  # Mix
    "modules": ("modules.json",),  # Terraform
}
_CRATE_MARKER = ".cargo-checksum.json"


def is_in_dependency(path: str, workspaces: list[str], disk: Disk) -> bool:
    """A workspace that is itself inside such a folder is still the user's own."""
    top = max((it.rstrip("/") for it in workspaces if path.startswith(f"{it.rstrip('/')}/")), key=len, default="")
    folder = top
    for name in path[len(top) :].split("/")[1:-1]:
        is_crate = folder != top and folder.endswith("/vendor") and disk.exists(f"{folder}/{name}/{_CRATE_MARKER}")
        folder = f"{folder}/{name}"
        marker_files = _FOLDERS.get(name)
        if is_crate or marker_files == () or any(disk.exists(f"{folder}/{marker}") for marker in marker_files or ()):
            return True
    return False
