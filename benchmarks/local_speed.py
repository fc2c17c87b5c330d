"""Time the local judge against one plain Transformers forward pass per criterion.

Both get the same prompts, weights, device and dtype. They take turns row by row, so that other
load on the machine falls on both. The plain pass computes logits for its last token only.

    python benchmarks/local_speed.py [--rows FILE.jsonl] [--limit N] [--model HUB_ID_OR_FOLDER]
"""

import argparse
import asyncio
import json
import os
import time
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import transformers

from calibrant.core.case import REQUIRED_FIELDS, as_text
from calibrant.core.judge_spec import ModelSpec
from calibrant.core.judging import JudgeRequest, Option, Question
from calibrant.models.base import Request
from calibrant.models.local import LocalModel
from calibrant.models.local.chat import Chat
from calibrant.models.local.runtime import choose_hardware
from calibrant.models.local.source import locate

VERDICTS = tuple(map(Option, ("none", "minor", "partial", "mostly", "fully")))
QUESTIONS = tuple(
    Question("criterion", text, VERDICTS)
    for text in (
        "The response is polite.",
        "The response answers the user's question.",
        "The response gives a concrete next step.",
        "The response does not mention competitors.",
    )
)
MESSAGES = (
    "I ordered a desk lamp two weeks ago (order 5521) and the tracking page has said 'label created' "
    "ever since. Where is it?",
    "You charged my card twice for the annual plan this morning. I need one of those payments back "
    "before my rent goes out.",
    "The blender I got last month has started leaking from the base. Is that covered by the warranty, "
    "and what do I do?",
    "I changed phones and now the app asks for a code that goes to my old number. How do I get back into my account?",
    "Can I still change the delivery address on order 8830? I am moving on Friday and it is due to arrive on Monday.",
)
REPLIES = (
    "I'm sorry for the trouble, and thank you for letting us know. I have opened a ticket with the team "
    "that can put this right. Reply with the email address on your account and you will hear from them "
    "by noon tomorrow.",
    "This is all explained on the website, which you clearly have not read. We get hundreds of messages "
    "like yours every day and cannot hold everybody's hand. Do not write to us about it again.",
    "Thanks for getting in touch! Did you know that our spring sale starts next week? Members get early "
    "access, free gift wrapping and double points on everything in the home and garden range.",
    "Honestly, we are not very good at this sort of thing. Most people in your position close their "
    "account and go to Amazon or Best Buy, who are quicker and usually a little cheaper too.",
)


class PlainPasses:
    def __init__(self, folder: Path) -> None:
        device, dtype = choose_hardware()
        self._network: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
        self._network.to(device)
        self._chat = Chat(folder)

    def reply(self, request: Request) -> str:
        return json.dumps([self._weigh(request, ask) for ask in request["asks"]])

    def _weigh(self, request: Request, ask: dict[str, Any]) -> dict[str, float]:
        prompt = self._chat.prompt(request["system"], request["context"] + ask["text"])
        tokens = torch.tensor([prompt + self._chat.encode(ask["start"])], device=self._network.device)
        with torch.inference_mode():
            logits = self._network(tokens, use_cache=False, logits_to_keep=1).logits[0, -1]
        shares = logits[[self._chat.encode(reply)[0] for reply in ask["replies"]]].float().softmax(0)
        return dict(zip(ask["replies"], shares.tolist(), strict=True))


def read_rows(path: Path | None, limit: int) -> list[dict[str, str]]:
    if path is None:
        return [{"input": message, "actual_output": reply} for reply in REPLIES for message in MESSAGES][:limit]
    with path.open(encoding="utf-8") as file:
        rows = map(json.loads, islice(file, limit))
        return [{name: as_text(row[name]) for name in REQUIRED_FIELDS} for row in rows]


async def compare(reference: str | None, rows: list[dict[str, str]]) -> dict[str, object]:
    model, plain = (
        LocalModel(ModelSpec(model=f"local/{reference}" if reference else "local")),
        PlainPasses(locate(reference).fetch()),
    )
    warm_up = model.request(JudgeRequest(QUESTIONS, {"input": "Hello", "actual_output": "Hello"}))
    await model.send(warm_up)
    plain.reply(warm_up)
    our_seconds = plain_seconds = 0.0
    same = 0
    for row in rows:
        query = JudgeRequest(QUESTIONS, row)
        request = model.request(query)
        started = time.perf_counter()
        ours = model.read(query, (await model.send(request)).body)
        halfway = time.perf_counter()
        theirs = model.read(query, plain.reply(request))
        our_seconds += halfway - started
        plain_seconds += time.perf_counter() - halfway
        same += sum(a.choice == b.choice for a, b in zip(ours, theirs, strict=True))
    await model.close()
    return {
        "model": model.name,
        "hardware": f"{' '.join(map(str, choose_hardware()))}, {os.cpu_count()} cores",
        "versions": f"torch {torch.__version__}, transformers {transformers.__version__}",
        "rows": len(rows),
        "seconds_per_row": round(our_seconds / len(rows), 2),
        "plain_seconds_per_row": round(plain_seconds / len(rows), 2),
        "speed_up": round(plain_seconds / our_seconds, 2),
        "same_verdicts": same,
        "verdicts": len(rows) * len(QUESTIONS),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=Path, help="JSONL with input and actual_output; default: support rows")
    parser.add_argument("--limit", type=int, default=20, help="how many rows to time (default: 20)")
    parser.add_argument("--model", help="a Hub id or a folder; default: the default local judge")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    print(json.dumps(asyncio.run(compare(options.model, read_rows(options.rows, options.limit))), indent=2))


if __name__ == "__main__":
    main()
