import asyncio

import pytest
from aiohttp import web

from calibrant import CustomEval, evaluate
from calibrant.runs.addresses import is_allowed
from support.project import JUDGE
from support.provider import Fails


@pytest.fixture
def run(project, bot):
    def run(*more, criteria=("Polite.",), data=({"input": "Hi"},), **changes):
        project.write("calibrant.yaml", {"judge": JUDGE, "connectors": {"bot": bot.connector(**changes)}})
        project.write("rows.jsonl", list(data))
        metric = {"base": "custom_eval", "evaluation_criteria": criteria}
        project.write("plans/p.yaml", {"data": "rows.jsonl", "connector": "bot", "metrics": [metric]})
        return project.run("run", "p", "--out", "out.jsonl", *more)

    return run


def test_a_rows_values_stay_values_in_the_url_the_headers_and_the_body(run, bot):
    nasty = 'a "quote", a/b?c=d&e#f\r\nX-Evil: 1 ${CALIBRANT_SECRET_BOT} {{tags}}'
    ran = run(
        data=[{"input": nasty, "tags": ["a", 1]}],
        url=bot.server.url + "/chat/{{input}}?q={{input}}",
        headers={"X-Question": "{{input}}"},
        body={"message": "Say {{input}}", "tags": "{{tags}}"},
    )
    assert ran.status == 0, ran.err
    [request] = bot.requests
    assert (request["url"].parts[2], dict(request["url"].query)) == (nasty, {"q": nasty})
    assert request["body"] == {"message": f"Say {nasty}", "tags": ["a", 1]}
    assert "X-Evil" not in request["headers"]
    assert bot.secret not in str(request)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"body": {"message": "{{inptu}}"}}, "Did you mean 'input'"),
        ({"headers": {"A": "${HOME}"}}, "start with CALIBRANT_SECRET_"),
        ({"headers": {"A": "${CALIBRANT_SECRET_UNSET}"}}, "needs the environment variable CALIBRANT_SECRET_UNSET"),
        ({"outputs": {"actual_output": "reply..text"}}, "not a JMESPath expression"),
        ({"outputs": {"text": "reply.text"}}, "needs a path for `actual_output`"),
        ({"url": "http://{{input}}/chat"}, "cannot choose the host"),
        ({"criteria": ["Fits {{confidense}}."]}, "Did you mean 'confidence'"),
    ],
)
def test_a_mistake_is_refused_before_the_run(run, bot, changes, message):
    ran = run(**changes)
    assert (ran.status, message in ran.err, bot.requests) == (2, True, []), ran.err


def test_an_output_path_that_misses_is_an_error_that_names_it(run, project, provider):
    assert run(outputs={"actual_output": "reply.txt"}).status == 3
    assert "nothing at the path 'reply.txt'" in project.lines("out.jsonl")[0]["reason"]
    assert provider.seen == []


@pytest.mark.parametrize(("optional", "status"), [(False, "error"), (True, "pass")])
def test_a_missing_custom_field_is_an_error_unless_it_is_optional(run, project, optional, status):
    outputs = {"actual_output": "reply.text", "mood": {"path": "mood", "optional": optional}}
    run(outputs=outputs, criteria=["Polite.", "Fits {{mood}}."])
    assert project.lines("out.jsonl")[0]["status"] == status


def test_the_application_is_retried_and_asked_again_by_every_new_run(run, bot):
    bot.override = lambda request: web.Response(status=503) if len(bot.requests) == 1 else None
    assert (run().status, len(bot.requests)) == (0, 2)
    assert (run().status, len(bot.requests)) == (0, 3)


def test_a_resumed_run_reuses_its_own_replies(run, bot):
    data = [{"input": f"Question {n}"} for n in range(30)]
    assert run("--max-cost", 0.0006, data=data).status == 3
    assert (run("--resume", data=data).status, len(bot.requests)) == (0, 30)


@pytest.mark.parametrize("status", [200, 400, 401])
def test_an_echoed_secret_reaches_no_judge_and_no_report(run, bot, project, provider, status):
    bot.override = lambda request: web.json_response({"reply": {"text": f"Token {bot.secret}"}}, status=status)
    ran = run()
    shown = ran.out + ran.err + project.run("show", "--all").out + project.read("out.jsonl") + str(provider.seen)
    assert "[secret]" in shown
    assert bot.secret not in shown


def test_a_redirect_is_followed_only_on_the_same_host(run, bot, project, provider):
    def redirect_to(target):
        bot.override = lambda request: (
            web.Response(status=307, headers={"Location": target}) if request.path == "/chat" else None
        )

    redirect_to("/moved")
    assert run().status == 0
    provider.reset()
    redirect_to(f"{provider.url}/elsewhere")
    assert (run().status, provider.seen) == (3, [])
    assert "redirects to another host" in project.lines("out.jsonl")[0]["reason"]


def test_the_address_rule():
    assert all(map(is_allowed, ["127.0.0.1", "::1", "10.1.2.3", "203.0.113.9"]))
    assert not any(map(is_allowed, ["169.254.169.254", "fe80::1%eth0", "::ffff:169.254.0.1", "fd00:ec2::254"]))


def test_a_plain_or_async_function_can_be_the_application(project):
    def plain(row):
        return 1 / len(row["input"]) and row["input"].upper()

    async def asynchronous(row):
        await asyncio.sleep(0)
        return {"actual_output": plain(row), "mood": "calm"}

    data = [{"input": "good"}, {"input": "bad"}, {"input": "", "id": "empty"}]
    for app, criterion in ((plain, "Polite."), (asynchronous, "Fits {{mood}}.")):
        evaluation = evaluate(CustomEval(evaluation_criteria=[criterion]), data, app=app)
        assert [result.status for result in evaluation.results] == ["pass", "fail", "error"]
        assert "ZeroDivisionError" in evaluation.results[2].reason
    mistyped = evaluate(CustomEval(evaluation_criteria=["Polite.", "Fits {{mod}}."]), data[:1], app=asynchronous)
    assert mistyped.results[0].error == "missing_value"


def test_a_run_that_scored_nothing_is_not_resumed_on_old_outputs(run, bot, provider):
    provider.script = lambda seen: Fails(401)
    assert run().status == 3
    provider.script, bot.answer = None, lambda message: "BAD"
    assert run().status == 1


def test_a_required_output_that_misses_is_an_error_even_if_no_rubric_names_it(run, project):
    run(outputs={"actual_output": "reply.text", "retrieval_context": "documents"})
    assert "nothing at the path 'documents'" in project.lines("out.jsonl")[0]["reason"]
