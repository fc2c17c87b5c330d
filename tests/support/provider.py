"""A loopback stand-in for OpenAI, Anthropic and Gemini, which refuses what each real API refuses.

By default it grades by a mark in the output: `[[4]]` gives that point, `[[fully,none]]` those verdicts,
and `[[4:0.6,5:0.4]]` those token probabilities. With no mark, an output that holds "BAD" gets the worst
option and any other the best. Set `script` to answer otherwise.
"""

import asyncio
import json
import math
import re
from dataclasses import dataclass, field

from aiohttp import web

from support.servers import LoopbackServer

KEY = "sk-test-0123456789"


@dataclass
class Seen:
    api: str
    path: str
    headers: dict
    body: dict
    model: str
    system: str
    user: str
    schema: dict | None
    raw: bytes = b""

    @property
    def output(self):
        return re.search(r"<actual_output( \w+)?>\n(.*?)\n</actual_output\1?>", self.user, re.S)[2]

    @property
    def keys(self):
        return (
            list(self.schema["properties"])
            if self.schema
            else re.findall(r'"(\w+)": ', self.system.rpartition("JSON:")[2])
        )


@dataclass
class Says:
    """A reply with status 200."""

    text: str
    stop: str | None = None
    alternatives: dict | None = None
    """The probabilities at the score's token."""


@dataclass
class Fails:
    status: int
    error: dict = field(default_factory=lambda: {"message": "Something went wrong."})
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    body: str


def by_the_mark(seen):
    if items := re.findall(r"<item_\d+(?: \w+)?>\n(.*?)\n</item", seen.user, re.S):
        verdicts = enumerate(("fails" if "BAD" in each else "holds" for each in items), 1)
        passage = seen.user.split("\n")[1]
        return Says(
            json.dumps({"items": [{"item": n, "passage": passage, "verdict": each, "why": ""} for n, each in verdicts]})
        )
    mark = re.search(r"\[\[(.*?)\]\]", seen.output)
    marked = mark[1].split(",") if mark else []
    alternatives = {entry.split(":")[0]: float(entry.split(":")[1]) for entry in marked if ":" in entry}
    choices = iter([max(alternatives, key=alternatives.get)] if alternatives else marked)
    reply = {}
    for key in seen.keys:
        if key.startswith(("explanation", "finding")):
            reply[key] = f"Because of {key}."
            continue
        options = (
            seen.schema["properties"][key]["enum"] if seen.schema else [1, 5] if key == "score" else ["none", "fully"]
        )
        options = [option for option in options if option != "not_applicable"]
        choice = next(choices, options[0] if "BAD" in seen.output else options[-1])
        reply[key] = int(choice) if key == "score" else choice
    return Says(json.dumps(reply), alternatives=alternatives or None)


class Provider:
    def __init__(self):
        self.reset()
        self._server = LoopbackServer(self._handle)
        self.url = self._server.url

    def reset(self):
        self.seen = []
        self.answered = 0
        self.script = None
        self.latency = 0
        self.served = None
        self.sends_logprobs = True
        self.in_flight = self.most_in_flight = 0

    def close(self):
        self._server.close()

    @property
    def environment(self):
        keys = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "AZURE_OPENAI_API_KEY", "OPENROUTER_API_KEY")
        hosts = ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "AZURE_OPENAI_ENDPOINT", "OLLAMA_BASE_URL")
        versioned = ("OPENAI_BASE_URL", "VLLM_BASE_URL", "OPENROUTER_BASE_URL")
        return dict.fromkeys(keys, KEY) | dict.fromkeys(hosts, self.url) | dict.fromkeys(versioned, f"{self.url}/v1")

    def replies(self, *replies):
        """Give these replies in turn, then grade by the mark. None also grades by the mark."""
        queue = iter(replies)
        self.script = lambda seen: next(queue, None)

    async def _handle(self, request):
        seen = _parse(request.path, dict(request.headers), await request.json())
        seen.raw = await request.read()
        self.seen.append(seen)
        reply = _refusal(seen) or (self.script and self.script(seen))
        if asyncio.iscoroutine(reply):
            reply = await reply
        if isinstance(reply, Fails):
            envelope = {"type": "error"} if seen.api == "anthropic" else {}
            error = {"code": reply.status} | reply.error if seen.api == "gemini" else reply.error
            return web.json_response(envelope | {"error": error}, status=reply.status, headers=reply.headers)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(self.latency)
        finally:
            self.in_flight -= 1
        self.answered += 1
        if isinstance(reply, Raw):
            return web.Response(text=reply.body, content_type="application/json")
        says = Says(json.dumps(reply)) if isinstance(reply, dict) else reply or by_the_mark(seen)
        return web.json_response(self.envelope(seen, says))

    def envelope(self, seen, says):
        model = self.served or seen.model
        used, made = len(seen.system + seen.user) // 4, len(says.text) // 4
        if seen.api == "anthropic":
            content = [{"type": "thinking", "thinking": "{}", "signature": ""}, {"type": "text", "text": says.text}]
            usage = {"input_tokens": used, "output_tokens": made}
            message = {"id": "msg_1", "type": "message", "role": "assistant", "model": model}
            return message | {"content": content, "stop_reason": says.stop or "end_turn", "usage": usage}
        if seen.api == "gemini":
            parts = [{"text": "{}", "thought": True}, {"text": says.text}]
            return {
                "modelVersion": model,
                "candidates": [{"content": {"parts": parts}, "finishReason": says.stop or "STOP"}],
                "usageMetadata": {"promptTokenCount": used, "candidatesTokenCount": made, "thoughtsTokenCount": 7},
            }
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": says.text},
            "finish_reason": says.stop or "stop",
        }
        if seen.body.get("logprobs") and self.sends_logprobs:
            choice["logprobs"] = {"content": _tokens(says)}
        usage = {"prompt_tokens": used, "completion_tokens": made, "total_tokens": used + made}
        return {
            "id": "1",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [choice],
            "usage": usage,
        }


def _tokens(says):
    tokens = []
    for piece in re.finditer(r"\d|[A-Za-z_]+|[^\w]+|.", says.text):
        is_score = re.search(r'"(score|winner)":\s*$', says.text[: piece.start()])
        # Every other digit is a decoy: a reader that looks at the wrong token gets a wrong score.
        chances = (says.alternatives if is_score else {"1": 0.9} if piece[0].isdigit() else None) or {piece[0]: 1.0}
        top = [{"token": token, "logprob": math.log(chance)} for token, chance in chances.items()]
        tokens.append({"token": piece[0], "logprob": math.log(chances.get(piece[0], 0.01)), "top_logprobs": top})
    return tokens


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _parse(path, headers, body):
    headers = {name.lower(): value for name, value in headers.items()}
    if cloud := re.search(r"/models?/([^/]+)(/invoke|:rawPredict)$", path):
        body = body | {"model": cloud[1]}
        headers["anthropic-version"] = body["anthropic_version"]
    if cloud or path.endswith("/messages"):
        schema = body.get("output_config", {}).get("format", {}).get("schema")
        return Seen(
            "anthropic",
            path,
            headers,
            body,
            body["model"],
            _text(body["system"]),
            _text(body["messages"][0]["content"]),
            schema,
        )
    if path.endswith(":generateContent"):
        system, user = _text(body["systemInstruction"]["parts"]), _text(body["contents"][0]["parts"])
        model = path.rpartition("/")[2].partition(":")[0]
        return Seen(
            "gemini", path, headers, body, model, system, user, body["generationConfig"].get("responseJsonSchema")
        )
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    system, user = (_text(body["messages"][index]["content"]) for index in (0, -1))
    return Seen("openai", path, headers, body, body["model"], system, user, schema)


def refused(param, message, code="unsupported_parameter"):
    return Fails(400, {"message": message, "type": "invalid_request_error", "param": param, "code": code})


def _refusal(seen):
    body = seen.body
    if seen.api == "anthropic":
        if "temperature" in body or "max_tokens" not in body or "anthropic-version" not in seen.headers:
            return Fails(
                400, {"type": "invalid_request_error", "message": "`temperature` is deprecated for this model."}
            )
        return None
    if seen.api == "gemini":
        if {"responseLogprobs", "candidateCount"} & body["generationConfig"].keys():
            return Fails(400, {"message": "Logprobs is not enabled for this model", "status": "INVALID_ARGUMENT"})
        return None
    always_reasons = re.search("astra|always-reasons", seen.model)
    reasons = always_reasons or (seen.model.startswith("gpt-6") and body.get("reasoning_effort") != "none")
    if always_reasons and body.get("reasoning_effort") == "none":
        return refused("reasoning_effort", "Supported values are: 'low', 'medium' and 'high'.", "unsupported_value")
    if reasons and "temperature" in body:
        return refused("temperature", "Only the default (1) value is supported.", "unsupported_value")
    for name in ("n", *(("logprobs", "max_tokens") if reasons else ())):
        if name in body:
            return refused(name, f"Unsupported parameter: '{name}' is not supported with this model.")
    if body.get("top_logprobs", 0) > 5:
        return refused("top_logprobs", "Invalid value for 'top_logprobs': must be less than or equal to 5.", None)
    return None
