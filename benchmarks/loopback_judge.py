"""An OpenAI-compatible judge on loopback that answers every tool in the form that the tool asks for.

python benchmarks/loopback_judge.py prints its URL. POST /control sets its behaviour and returns the counts so far.
"""

import asyncio
import hashlib
import json
import math
import random
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from aiohttp import web

SENTENCE = "The response addresses the request directly and in a suitable tone."


@dataclass
class Behaviour:
    latency: float = 0.0
    logprobs: bool = True
    per_second: float | None = None
    """A token bucket of this size and rate. It refuses with a bare 429, and tells nothing."""
    agreement: float = 0.9
    """How often a draw gives the row's own point, and not a neighbour."""


class Judge:
    def __init__(self) -> None:
        self.behaviour = Behaviour()
        self.counts: Counter[str] = Counter()
        self._draws: Counter[str] = Counter()
        self._tokens = self._refilled = 0.0

    async def control(self, request: web.Request) -> web.Response:
        counts, self.counts, self._draws = self.counts, Counter(), Counter()
        self.behaviour = Behaviour(**await request.json())
        self._refilled = 0.0
        return web.json_response(counts)

    async def complete(self, request: web.Request) -> web.Response:
        body = json.loads(await request.read())
        if not self._admits():
            self.counts["refused"] += 1
            return web.json_response({"error": {"message": "Slow down.", "code": "rate_limit_exceeded"}}, status=429)
        prompt = "".join(map(_text, body["messages"]))
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        self.counts.update(requests=1, prompt_characters=len(prompt), schema_characters=len(json.dumps(schema or "")))
        point = self._point(prompt, drawn=body.get("temperature", 0) > 0)
        message: dict[str, Any] = {"role": "assistant", "content": None}
        if tools := body.get("tools"):
            function = tools[0]["function"]
            call = {"name": function["name"], "arguments": json.dumps(_fitting(function["parameters"], point))}
            message["tool_calls"] = [{"id": "call", "type": "function", "function": call}]
        else:
            message["content"] = json.dumps(_fitting(schema, point)) if schema else _free_text(prompt, point)
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if tools else "stop"}
        if body.get("logprobs") and self.behaviour.logprobs:
            choice["logprobs"] = {"content": _logprobs(message["content"], body.get("top_logprobs", 0))}
        usage = {"prompt_tokens": len(prompt) // 4, "completion_tokens": 30, "total_tokens": len(prompt) // 4 + 30}
        if self.behaviour.latency:
            await asyncio.sleep(self.behaviour.latency)
        envelope = {"id": "reply", "object": "chat.completion", "created": 1, "model": body["model"]}
        return web.json_response(envelope | {"choices": [choice], "usage": usage})

    def _admits(self) -> bool:
        if (rate := self.behaviour.per_second) is None:
            return True
        now = time.monotonic()
        self._tokens, self._refilled = min(rate, self._tokens + rate * (now - self._refilled)), now
        admitted = self._tokens >= 1
        self._tokens -= admitted
        return admitted

    def _point(self, prompt: str, *, drawn: bool) -> int:
        """Each prompt has its own point, most often a good one. Its nth draw is the same in every run."""
        key = hashlib.md5(prompt.encode()).hexdigest()
        point = (1, 2, 3, 4, 4, 5, 5, 5, 5, 5)[int(key, 16) % 10]
        if not drawn:
            return point
        self._draws[key] += 1
        dice = random.Random(f"{key}{self._draws[key]}")
        neighbours = [other for other in (point - 1, point + 1) if 1 <= other <= 5]
        return point if dice.random() < self.behaviour.agreement else dice.choice(neighbours)


def _text(message: dict[str, Any]) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _fitting(schema: dict[str, Any], point: int) -> Any:
    if options := schema.get("enum"):
        return options[(point - 1) * (len(options) - 1) // 4]
    if "properties" in schema:
        return {name: _fitting(part, point) for name, part in schema["properties"].items()}
    return {"array": [SENTENCE] * 3, "boolean": point > 2, "string": SENTENCE}.get(schema.get("type", ""), 1)


def _free_text(prompt: str, point: int) -> str:
    """For the tools that describe the reply's form in their prompt alone."""
    if "GRADE" in prompt:
        return f"{SENTENCE}\nGRADE: {'C' if point > 2 else 'I'}"
    if '"verdict"' in prompt:
        return json.dumps([{"verdict": "fully", "reason": SENTENCE}] * 4)
    if '"steps"' in prompt:
        return json.dumps({"steps": [SENTENCE] * 3})
    return json.dumps({"reason": SENTENCE, "score": point / 5 if "0.0 and 1.0" in prompt else 2 * point - 1})


def _logprobs(text: str, alternatives: int) -> list[dict[str, Any]]:
    def entry(token: str, chance: float) -> dict[str, Any]:
        return {"token": token, "logprob": math.log(chance), "bytes": list(token.encode())}

    tokens = [piece for word in text.replace(",", " ,").replace("}", " }").split(" ") for piece in (word, " ")]
    return [
        entry(token, 0.9) | {"top_logprobs": [entry(token, 0.9), *[entry("-", 0.001)] * (alternatives - 1)]}
        for token in tokens
    ]


async def main() -> None:
    judge = Judge()
    app = web.Application(client_max_size=50_000_000)
    app.add_routes([web.post("/control", judge.control), web.post("/v1/chat/completions", judge.complete)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
