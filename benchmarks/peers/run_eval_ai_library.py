import asyncio
from typing import Any

from eval_lib import CustomEvalMetric, EvalTestCase, GEval, evaluate
from eval_lib.llm_client import chat_complete
from eval_lib.metrics.geval import geval
from task import emit, rows, task


async def capping_draws(*arguments: Any, temperature: float, **options: Any) -> Any:
    cap = {"max_tokens": task.draw_tokens} if temperature > 1 else None
    return await chat_complete(*arguments, temperature=temperature, extra_kwargs=cap, **options)


if task.draw_tokens:
    geval.chat_complete = capping_draws
if task.kind == "g_eval":
    metric = GEval(model=f"openai:{task.model}", threshold=0.5, name="rubric", criteria=task.rubric)
else:
    # It drops a criterion that has no placeholder.
    criteria = [f"{text} See {{{{input}}}} and {{{{actual_output}}}}." for text in task.criteria]
    metric = CustomEvalMetric(model=f"openai:{task.model}", threshold=0.5, name="rubric", evaluation_criteria=criteria)
cases = [EvalTestCase(input=row["input"], actual_output=row["actual_output"]) for row in rows]


async def main() -> None:
    if not task.concurrency:
        for _, [result] in await evaluate(cases, [metric], verbose=False):
            emit(result.metrics_data[0].score)
        return
    slots = asyncio.Semaphore(task.concurrency)

    async def score(case: Any) -> None:
        async with slots:
            try:
                emit((await metric.evaluate(case))["score"])
            except RuntimeError:
                emit(None)

    await asyncio.gather(*map(score, cases))


asyncio.run(main())
