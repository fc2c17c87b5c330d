import asyncio
from typing import Any

from autoevals import LLMClassifier
from openai import AsyncOpenAI
from task import emit, rows, task

template = f"{task.rubric}\n\nInput: {{{{input}}}}\nOutput: {{{{output}}}}\n\nA: it is met. B: it is not."
judge = LLMClassifier("rubric", template, {"A": 1, "B": 0}, model=task.model, client=AsyncOpenAI())


async def main() -> None:
    slots = asyncio.Semaphore(task.concurrency)

    async def score(row: dict[str, Any]) -> None:
        async with slots:
            emit((await judge.eval_async(row["actual_output"], input=row["input"])).score)

    await asyncio.gather(*map(score, rows))


asyncio.run(main())
