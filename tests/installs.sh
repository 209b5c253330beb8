#!/usr/bin/env bash
# Installs the last commit in every way that users do, with each Python that is named, and tries each installation.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export PIP_NO_COMPILE=0 # pip reads the second backwards: this compiles nothing

git clone --quiet "$project" source
"$1" -m venv tools
tools/bin/pip install --quiet build pipx
tools/bin/python -m build --quiet --outdir dist source

for python; do
    for way in ${WAYS:-wheel git sdist pipx}; do
        place="$scratch/$way à $("$python" --version)"
        case $way in
        wheel) source=(dist/*.whl) ;;
        sdist) source=(dist/*.tar.gz) ;;
        *) source=("git+file://$scratch/source") ;;
        esac
        if [ $way = pipx ]; then
            PIPX_HOME="$scratch/pipx-$RANDOM" PIPX_BIN_DIR="$place/bin" PIPX_MAN_DIR="$place/man" \
                tools/bin/pipx install --quiet --python "$python" "${source[@]}"
        else
            "$python" -m venv "$place"
            "$place/bin/pip" install --quiet "${source[@]}"
        fi
        mkdir "$place/user"
        printf "%s " "${place##*/}"
        env -i HOME="$place/user" LANG=C.UTF-8 PATH="$place/bin:/usr/bin:/bin" sh source/tests/try_installation.sh
    done
done
