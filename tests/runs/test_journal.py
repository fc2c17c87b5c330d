import signal
import subprocess
import sys
import time

import pytest

from calibrant import score
from support.project import rows
from support.provider import Says

RULES = {"base": "custom_eval", "evaluation_criteria": [{"text": "Uses {{tools_called}}.", "anchors": {"fully": "A"}}]}
RUN = ("run", "rules", "--data", "rows.jsonl", "--json")


@pytest.fixture(autouse=True)
def _files(project):
    project.write("metrics/rules.yaml", RULES)
    project.write("rows.jsonl", rows("Hi", "BAD", tools_called=[{"name": "search"}]))


def calls(project, *more):
    return project.run(*RUN, *more).metric["judge_calls"]


def test_a_rerun_costs_no_call_and_gives_the_same_results(project, provider):
    assert [calls(project, "--out", name) for name in ("a.jsonl", "b.jsonl")] == [2, 0]
    assert (len(provider.seen), project.read("a.jsonl")) == (2, project.read("b.jsonl"))
    assert project.read(".calibrant/.gitignore") == "*\n"


def test_a_library_call_inside_the_workspace_shares_the_journal(project, provider):
    calls(project)
    assert score("rules", project.lines("rows.jsonl")[0]).passed
    assert len(provider.seen) == 2


def test_an_edited_anchor_or_tool_call_is_a_new_request(project):
    calls(project)
    project.write("metrics/rules.yaml", project.read("metrics/rules.yaml").replace('"A"', '"B"'))
    assert calls(project) == 2
    project.write("rows.jsonl", project.read("rows.jsonl").replace("search", "delete", 1))
    assert calls(project) == 1


def test_a_new_threshold_is_a_new_contract_on_the_same_replies_and_a_new_name_is_not(project):
    first = project.run(*RUN).metric
    stricter, renamed = (project.run(*RUN, "--set", change).metric for change in ("threshold=0.9", "name=Other"))
    assert (stricter["judge_calls"], stricter["contract"] != first["contract"]) == (0, True)
    assert renamed["contract"] == first["contract"]


def test_fresh_replies_replace_older_ones(project, provider):
    calls(project)
    provider.script = lambda seen: {"verdict_1": "fully"}
    assert calls(project, "--fresh") == 2
    assert project.run(*RUN).metric["passed"] == 2


def test_an_unreadable_reply_is_not_served_again(project, provider):
    provider.script = lambda seen: Says("?") if seen.output == "Hi" else None
    assert calls(project) == 3
    provider.script = None
    assert (calls(project), project.run(*RUN).metric["errors"]) == (1, 0)


def test_identical_rows_are_paid_for_once(project):
    project.write("rows.jsonl", [{"input": "Hi", "actual_output": "Hello", "tools_called": ["x"]}] * 50)
    assert calls(project) == 1


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes_and_pays_again_only_for_calls_in_flight(project, provider, ending):
    project.write("rows.jsonl", rows(*map(str, range(200)), tools_called=["x"]))
    provider.latency = 0.02
    with project.spawn(*RUN, "--concurrency", 4) as process:
        while provider.answered < 60 and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(ending)
        assert "Traceback" not in process.communicate()[1]
    assert provider.answered < 200
    provider.latency = 0
    ran = project.run(*RUN, "--concurrency", 4, "--resume")
    assert (ran.status, ran.metric["passed"], ran.metric["judge_calls"]) == (0, 200, 200)
    assert len(provider.seen) <= 204
    assert len(project.run("runs", "--json").json) == 1


def test_two_runs_share_one_store(project):
    for name in "ab":
        project.write(f"{name}.jsonl", rows(*(f"{name}{n}" for n in range(300)), tools_called=["x"]))
    processes = [project.spawn("run", "rules", "--data", f"{name}.jsonl") for name in "ab"]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 2


def test_prune_deletes_only_what_is_old(project):
    calls(project)
    assert "Deleted 0 runs" in project.run("prune").out
    assert "Deleted 1 runs and 2 replies" in project.run("prune", "--older-than", 0).out
    assert calls(project) == 2


def test_a_full_disk_gives_a_clear_message_and_loses_nothing_stored(project):
    resource = pytest.importorskip("resource", reason="file size limits are a POSIX feature")
    calls(project)
    project.write("many.jsonl", rows(*(f"{n} " * 300 for n in range(1500)), tools_called=["x"]))

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))

    with project.spawn("run", "rules", "--data", "many.jsonl", preexec_fn=limit_file_size) as process:
        message = process.communicate()[1]
    assert (process.returncode, "free disk space" in message, "Traceback" in message) == (3, True, False), message
    assert calls(project) == 0
    assert project.run("run", "rules", "--data", "many.jsonl", "--json").metric["passed"] == 1500


def test_a_folder_that_cannot_hold_a_store_or_a_damaged_store_gives_a_clear_message(project):
    blocker = project.write(".calibrant", "a file in the way")
    assert "Cannot create the store" in project.run(*RUN).err
    blocker.unlink()
    project.write(".calibrant/store.db", "not a database " * 100)
    assert "cannot be used" in project.run(*RUN).err


@pytest.mark.parametrize(
    "program",
    ["import calibrant", "import calibrant.pytest_plugin", "from calibrant.cli import main; main(['--help'])"],
)
def test_starting_up_loads_nothing_heavy(program):
    listing = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {program}"
    loaded = subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True, check=True).stdout.split()
    assert not {"openai", "anthropic", "google.genai", "torch", "sqlalchemy", "pydantic", "numpy"} & set(loaded)


def test_only_the_judge_is_contacted(project, provider):
    program = (
        "import sys; from calibrant.cli import main\n"
        "sys.addaudithook(lambda event, args: event == 'socket.connect' and print('to', args[1], file=sys.stderr))\n"
        f"main({list(RUN)})"
    )
    heard = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert set(heard.splitlines()) == {f"to ('127.0.0.1', {provider.url.rpartition(':')[2]})"}
