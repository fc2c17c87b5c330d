"""`align` where no step can help: a judge that is right 75% of the time, with new luck for every prompt.

python benchmarks/alignment_honesty.py [TRIALS]
"""

import asyncio
import json
import os
import random
import re
import socket
import sys
import threading
from contextlib import chdir
from pathlib import Path

import numpy as np
from aiohttp import web

import calibrant
from harness import pointing_at, scratch

ROWS = 150
METRIC = {"base": "custom_eval", "scale": "binary", "evaluation_criteria": ["It is right.", "It is correct."]}


async def judge(request: web.Request) -> web.Response:
    body = await request.json()
    system, user = (each["content"] for each in body["messages"])
    dice = random.Random(system + user)
    if "current_guidelines" in user:
        reply: dict = {"guidelines": [f"Mind detail {dice.random()}."]}
    else:
        is_good = re.search(r"<actual_output>\n(\w+)", user)[1] == "good"
        verdict = "fully" if is_good == (dice.random() < 0.75) else "none"
        reply = {"explanation_1": ".", "verdict_1": verdict, "explanation_2": ".", "verdict_2": verdict}
    choice = {"message": {"role": "assistant", "content": json.dumps(reply)}, "finish_reason": "stop"}
    return web.json_response({"model": "stand-in", "choices": [choice]})


def serve() -> str:
    listener, app = socket.create_server(("127.0.0.1", 0)), web.Application()
    app.router.add_post("/v1/chat/completions", judge)
    options = {"sock": listener, "handle_signals": False, "print": None, "loop": asyncio.new_event_loop()}
    threading.Thread(target=web.run_app, args=(app,), kwargs=options, daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}/v1"


def trial(number: int) -> tuple[bool, float, float, bool]:
    dice, key = random.Random(number), f"trial-{number}"
    truths = [dice.random() < 0.5 for _ in range(ROWS)]
    rows = [
        {"id": n, "input": key, "actual_output": f"{'good' if good else 'bad'} {n}", "a": int(good), "b": int(good)}
        for n, good in enumerate(truths)
    ]
    Path(f"metrics/{key}.yaml").write_text(json.dumps(METRIC))
    report = calibrant.align(key, labels=rows, apply=True)
    band = report.band or calibrant.calibrate(key, labels=rows).judges[0].figures.band
    return bool(report.kept), report.gain.value, report.after.kappa.value, band != "none"


def main() -> None:
    os.environ.update(pointing_at(serve()))
    with scratch() as folder, chdir(folder):
        (folder / "metrics").mkdir()
        (folder / "calibrant.yaml").write_text("judge: openai/stand-in\n")
        outcomes = np.array([trial(number) for number in range(int(sys.argv[1]) if sys.argv[1:] else 200)])
    (kept, gain, kappa, banded), errors = outcomes.mean(axis=0), outcomes.std(axis=0) / np.sqrt(len(outcomes))
    print(f"{len(outcomes)} trials: a change kept in {kept:.1%}, a band in {banded:.1%}")
    print(f"mean reported gain {gain:+.4f} ± {errors[1]:.4f}; mean kappa after {kappa:.3f} ± {errors[2]:.3f}")


if __name__ == "__main__":
    main()
