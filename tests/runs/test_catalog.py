"""What an `action.yaml` may say, and what it comes to."""

import json
import subprocess

import pytest

from barry.catalog.actions import ActionCatalog
from barry.catalog.inspection import inspect_bag
from barry.catalog.library import Library
from barry.home import Home
from barry.protocol.messages import Refusal
from barry.protocol.resolver import Selection
from barry.runs.contracts import json_output, mismatch, read_inputs
from barry.runs.plans import steps_of
from barry.runs.tasks import with_folder
from barry.secrets.masking import Mask
from tests.support.runs import add_action, add_script
from tests.support.world import write

JOBS = "jobs:\n  sweep: {version: 2, run: {command: 'true'}, retries: 1}\n  alias: {action: good}\n"


@pytest.fixture
def bag(tmp_path):
    write(tmp_path / "outside.sh", "true")
    folder = write(tmp_path / "my bag/bag.yaml", f"name: ops\n{JOBS}").parent
    add_script(folder, "good", "true")
    return folder


def catalog_of(bag):
    library = Library(Home(bag.parent / "home"))
    return ActionCatalog(library, {"ops": library.bag_at(bag)})


def inspected(bag):
    selection = Selection(identity="base", workspace="/", user_home="/")
    return inspect_bag(Library(Home(bag.parent / "home")), str(bag), selection)


BROKEN = {
    "two kinds": ("prompt: Go\nrun: run.sh", "exactly one of"),
    "an unknown key": ("prompt: Go\ntimout: 5", "Did you mean `timeout`"),
    "a prompt with env": ("prompt: Go\nenv: [A=1]", "takes no `env`"),
    "a job with a contract": ("job: sweep\ninput_schema: {}", "takes no `input_schema`"),
    "a run in a conversation": ("run: run.sh\ncontext: session", "only a `prompt`"),
    "a step under two names": ("prompt: Go\nsteps: [{action: good}, {action: 'ops:good'}]", "listed twice"),
    "no time at all": ("run: run.sh\ntimeout: 0s", "from one second"),
    "a missing script": ("run: echo hello", "there is no file `echo hello`"),
    "a script above": ("run: ../../../outside.sh", "must be a relative path"),
    "a script round about": ("run: sub/../../good/run.sh", "leads out of"),
    "a script by a link": ("run: link.sh", "leads out of"),
    "a command by a link": ("run: {command: ./link.sh}", "leads out of"),
    "a folder above": ("run: {command: ls, working-directory: ..}", "leads out of"),
    "a prompt by a link": ("prompt: {format: file, path: link.sh}", "leads out of"),
    "an absolute prompt": ("prompt: {format: file, path: /etc/hostname}", "must be a relative path"),
    "a check above": ("run: run.sh\nvalidate: {files_exist: [../x]}", "leads out of"),
    "a check above the workspace": ("run: run.sh\nvalidate: {files_exist: ['${workspace}/../x']}", "leads out of"),
    "no execute bit": ("run: plain", "not executable"),
    "Windows line endings": ("run: crlf.sh", "Windows line endings"),
    "an empty script": ("run: blank.sh", "`blank.sh` is empty"),
    "TypeScript without tsx": ("run: x.ts", "List `tsx`"),
    "a bad schema": ("prompt: Go\noutput_schema: {type: text}", "not a JSON Schema"),
    "a bad pattern": ("prompt: Go\noutput_schema: {pattern: '('}", "not a JSON Schema"),
    "a remote reference": ("prompt: Go\noutput_schema: {items: {$ref: 'http://127.0.0.1:9/s'}}", "fetches no schema"),
    "a dangling reference": ("prompt: Go\noutput_schema: {$ref: '#/$defs/x'}", "which is not in it"),
    "a reference to no schema": ("prompt: Go\noutput_schema: {required: [a], not: {$ref: '#/required'}}", "not in it"),
    "inputs without names": ("prompt: Go\ninput_schema: {type: array}", "`type: object`"),
    "a missing step": ("prompt: Go\nsteps: [{action: god}]", "Did you mean `good`"),
    "a step in no bag": ("prompt: Go\nsteps: [{action: 'mail:x'}]", "no bag named `mail`"),
    "itself as a step": ("prompt: Go\nsteps: [{action: 'ops:bad'}]", "cycle"),
    "a step twice": ("prompt: Go\nsteps: [{action: good}, {action: good}]", "listed twice"),
    "a missing job": ("job: sweap", "Did you mean `sweep`"),
    "another version of a job": ("job: ops:sweep@1", "at version 2"),
    "a job that runs an action": ("job: alias", "runs the action `good`"),
}


@pytest.mark.parametrize(("manifest", "reason"), BROKEN.values(), ids=list(BROKEN))
def test_a_broken_action_names_its_file_and_hides_no_other(bag, manifest, reason):
    folder = add_action(
        bag, "bad", manifest, run_sh="true", plain="true", x_ts="main()", blank_sh="\n", crlf_sh="true\r\n"
    )
    (folder / "link.sh").symlink_to(bag.parent / "outside.sh")
    bad, good = catalog_of(bag).actions()
    assert reason in bad.problem
    assert bad.problem.startswith(str(folder / "action.yaml"))
    assert good.problem is None
    assert [entry.name for entry in catalog_of(bag).index()] == ["good"]
    assert inspected(bag).problems == [bad.problem]


def test_a_linked_folder_and_a_second_name_are_problems(bag):
    (bag / "actions/linked").symlink_to(add_script(bag.parent, "linked", "true"))
    write(bag / "skills/twin/action.yaml", "name: good\ndescription: Again\nprompt: Go")
    first, linked, twin = catalog_of(bag).actions()
    assert (first.problem, "leads out of" in linked.problem, "also the name" in twin.problem) == (None, True, True)


def test_a_skill_is_a_prompt_and_a_job_lends_its_contract(bag):
    write(bag / "skills/notes/action.yaml", "name: notes\ndescription: Notes\nprompt: {format: file, path: SKILL.md}")
    (bag / "skills/notes/SKILL.md").write_bytes("\ufeff---\r\nname: notes\r\n---\r\n\r\nÉcris.\r\n".encode())
    add_action(bag, "tidy", "job: sweep@2")
    catalog = catalog_of(bag)
    assert (catalog.find("notes").prompt, catalog.find("notes").context) == ("Écris.", "session")
    tidy = catalog.find("ops:tidy")
    assert (tidy.kind, tidy.program.words, tidy.retries, tidy.description) == ("job", ("true",), 1, "Does tidy")
    with pytest.raises(Refusal, match="no action `sweep`"):
        catalog.find("sweep")


def test_steps_are_laid_flat_and_each_gets_the_inputs_that_it_declares(bag):
    add_script(bag, "picky", "true", "input_schema: {type: object, properties: {a: {type: integer}, c: {default: 3}}}")
    add_action(bag, "inner", "prompt: Go\nsteps: [{action: picky}]")
    add_action(bag, "outer", "prompt: Go\nsteps: [{action: good}, {action: inner}]")
    tree = catalog_of(bag).tree(catalog_of(bag).find("outer"))
    both = {"a": 1, "b": 2}
    laid = [(it.action.name, json.loads(it.inputs), it.children) for it in steps_of(tree, both)]
    assert laid == [("good", both, ()), ("picky", {"a": 1, "c": 3}, ()), ("inner", both, (1,)), ("outer", both, (0, 2))]
    with pytest.raises(Refusal, match=r"`picky`, at \$.a"):
        steps_of(tree, {"a": "one"})


def test_a_schema_that_trips_the_library_breaks_nothing(bag):
    older = "{$schema: 'http://json-schema.org/draft-07/schema#', dependencies: {a: {required: [b]}, c: [d]}}"
    add_action(bag, "older", f"prompt: Go\noutput_schema: {older}")
    assert "'d' is a dependency" in mismatch(catalog_of(bag).find("older").output_schema, {"c": 1})
    assert "can't be applied" in mismatch('{"multipleOf": 0.01}', 10**400)


def test_an_output_is_masked_however_its_json_spells_a_secret():
    assert json_output("{}", '"\\u0061b\\/cdefg"', Mask({"KEY": "ab/cdefg"})).detail == '"[secret:KEY]"'


BAD_INPUTS = {
    "{": "not valid JSON",
    "[1]": "a JSON object",
    '{"a": NaN}': "not a JSON number",
    '{"a": 1e999}': "not a JSON number",
    '{"a": "\\ud800"}': "not valid JSON",
    '{"a":' + "[" * 50_000 + "]" * 50_000 + "}": "nested deeper",
    '{"a":' + "[" * 70 + "]" * 70 + "}": "nested deeper",
    '{"a": "' + "x" * 200_000 + '"}': "over the limit",
}


@pytest.mark.parametrize(("text", "reason"), BAD_INPUTS.items(), ids=range(len(BAD_INPUTS)))
def test_malformed_inputs(text, reason):
    with pytest.raises(Refusal, match=reason):
        read_inputs(text)


SCHEDULES = {
    "a conversation": ("{action: chat, every: 1h}", "needs `context: none`"),
    "an inline conversation": ("{action: {prompt: Go}, every: 1h}", "needs `context: none`"),
    "wrong inputs": ("{action: {run: {command: ls}, input_schema: {type: object, required: [a]}}, every: 1h}", "'a'"),
    "no such action": ("{action: god, every: 1h}", "Did you mean `good`"),
    "no such bound": ("{action: good, every: 1h, bounds: [safegit]}", "Did you mean `safe-git`"),
    "no such harness": ("{action: good, every: 1h, harness: vim}", "no harness `vim`"),
    "an impossible day": ("{action: good, cron: 0 0 31 4 *}", "never comes"),
    "no path": ('{action: good, every: 1h, workspace: "a\\0b"}', "a folder's path"),
    "two triggers": ("{action: good, every: 1h, at: login}", "exactly one of"),
}


@pytest.mark.parametrize(("entry", "reason"), SCHEDULES.values(), ids=list(SCHEDULES))
def test_bag_check_finds_a_schedule_that_could_not_run(bag, entry, reason):
    add_action(bag, "chat", "prompt: Go")
    write(bag / "bag.yaml", f"name: ops\nschedules:\n  nightly: {entry}")
    [problem] = inspected(bag).problems
    assert reason in problem
    assert problem.startswith(f"{bag}/bag.yaml:3")


def test_bag_check_warns_of_an_ask_that_nobody_could_answer(bag):
    write(bag / "bag.yaml", "name: ops\nschedules:\n  nightly: {action: good, every: 1h, bounds: [ask-push]}")
    inspection = inspected(bag)
    assert inspection.problems == []
    assert ["`ask-push` asks for approval" in it for it in inspection.warnings] == [True]


@pytest.mark.parametrize("form", ["${ACTION_DIR}", '"${ACTION_DIR}"', "'${ACTION_DIR}'", '"$(echo "${ACTION_DIR}")"'])
def test_the_actions_folder_stays_one_word_however_it_is_quoted(form):
    folder = """/my café/it's "$(id)" `x` $HOME"""
    command = with_folder(f"""printf '%s|' "it's" \\" {form}/x""", folder)
    assert subprocess.check_output(["bash", "-c", command], text=True) == f"""it's|"|{folder}/x|"""


@pytest.mark.parametrize(("written", "seconds"), [("90", 90), ("'90'", 90), ("1.5m", 90), ("2h", 7200), ("1d", 86400)])
def test_a_timeout_is_seconds_or_a_number_with_a_unit(bag, written, seconds):
    add_script(bag, "timed", "true", f"timeout: {written}")
    assert catalog_of(bag).find("timed").timeout == seconds
