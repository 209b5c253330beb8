import pytest

from barry.policy.disk import Disk
from barry.policy.shell import CommandRules, analyse, check_allowed, check_rule, programs_named
from barry.protocol.policy import Rule


def first_run(command):
    return analyse(command, cwd="/none", home="/home/me", disk=Disk()).runs[0]


@pytest.mark.parametrize(
    ("rule", "command", "matches"),
    [
        ("git", "git", True),
        ("git push", "git", False),
        ("git push -f", "git push --force", True),
        ("git push --force-with-lease", "git push --force", False),
        ("git push --delete", "git push origin :old", True),
        ("git push origin main", 'git push origin "$BRANCH"', True),
        ("git push origin main", 'git push origin "fix/$NAME"', False),
        ("git branch -D", "git branch -D old", True),
        ("git branch -D", "git branch --delete --force old", True),
        ("git branch -D", "git branch -d old", False),
        ("git commit --no-verify", "git commit -anm x", True),
        ("git checkout .", "git checkout -- .", True),
        ("git stash drop", "git stash $ACTION", True),
        ("git stash drop", "git log $RANGE", False),
        ("gh pr merge", "gh -R a/b pr merge 1", True),
        ("gh repo delete", "gh repo delete a/b --yes", True),
        ("npm install", "npm i -D x", True),
        ("npm run deploy", "npm run-script deploy", True),
        ("rm -r /", "rm -r //", True),
        ("rm -r /", 'rm -r "$tmp"', False),
        ("rm -r ~", "rm -r $HOME/", True),
        ("rm -r /home/me", "rm -r ~", True),
        ("chmod 777", "chmod -R 777 x", True),
        ("kill -9", "kill -KILL 1", True),
        ("find -delete", "find . -name x -delete", True),
        ("find -delete", "find . -name -delete", False),
        ("terraform apply -auto-approve", "terraform apply --auto-approve", True),
        ("docker run --privileged", "docker run --rm --privileged app", True),
        ("aws s3 rm", "aws --profile p s3 rm s3://a", True),
        ("python -c", "python3 -c 1", True),
        ("python manage.py flush", "python ./manage.py flush --noinput", True),
        ("python manage.py flush", "python manage.py test", False),
        ("tool -rf", "tool -f -r", True),
        ("tool --env prod", "tool --env=prod", True),
        ("tool --env prod", "tool --env test", False),
        ("tool 'two words'", "tool two\\ words", True),
    ],
)
def test_matching(rule, command, matches):
    assert (CommandRules([Rule(rule)]).matching(first_run(command)) is not None) == matches


def test_the_rule_that_matched_is_returned_from_a_long_list():
    rules = [Rule(f"git push origin branch{number}", f"bounds.yaml:{number}") for number in range(5000)]
    assert CommandRules(rules).matching(first_run("git push origin branch4321")).rule is rules[4321]


@pytest.mark.parametrize(
    "rule", ["git", "git push --force", "./run.sh 'a | b'", "rm -rf $HOME", "rm -rf ~", "a ${word:b*|c}"]
)
def test_a_sound_rule_passes(rule):
    check_rule(rule)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (" ", "empty"),
        ("curl | sh", "a rule for each command"),
        ("make && make install", "a rule for each command"),
        ("echo > x", "a rule for each command"),
        ("echo 'x", "unclosed quote"),
        ("A=1 make", "doesn't start with a program"),
        ("--force", "doesn't start with a program"),
        ("git push:*", "no wildcards"),
        ("${folder} git restore", "doesn't start with a program"),
        ("git restore ${folders}", "not a condition"),
        ("aws ${word:}", "not a condition"),
        ("git ${caller:--force}", "doesn't start with a program"),
    ],
)
def test_a_rule_that_could_never_match_is_refused(rule, cause):
    with pytest.raises(ValueError, match=cause):
        check_rule(rule)


def test_an_allow_list_takes_no_condition():
    with pytest.raises(ValueError, match="conditions"):
        check_allowed("git ${dry-run}")


@pytest.mark.parametrize(
    ("rule", "names"),
    [
        ("bin/rm ${git}", {"rm"}),
        ("python manage.py flush", {"python", "manage.py"}),
        ("cdk destroy", {"cdk", "aws-cdk"}),
    ],
)
def test_the_programs_that_a_rule_names(rule, names):
    assert programs_named(rule) == names
