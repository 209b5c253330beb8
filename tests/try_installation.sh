# Uses the `barry` on the PATH as a newcomer would, in a project whose folders have the names of Barry's packages.
set -eu
trap 'barry down >/dev/null 2>&1' EXIT
mkdir "$HOME/my café"
cd "$HOME/my café"
for package in actors bags barry protocol; do
    mkdir $package
    echo "raise SystemExit('the $package of the project was imported')" >$package/__init__.py
done
expect() { grep -qF "$1" || { echo "missing: $1" >&2 && exit 1; }; }

barry demo >demo.txt
expect 'Checked: The service got the real key' <demo.txt
expect "Checked: The remote's history" <demo.txt
expect 'Checked: Both files are back' <demo.txt

export PYTHONPATH=.
mv barry barry-too # no program can be spared a package of its own name there
barry init >/dev/null 2>&1
personal exec -- echo inside | expect inside
console=$(barry console --no-open 2>/dev/null | grep -o 'http://[^#]*')
for file in '' app.js style.css; do
    curl --silent --show-error --fail --noproxy '*' --output /dev/null "$console$file"
done
echo 'tried: it works'
