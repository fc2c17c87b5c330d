import asyncio
from typing import Any

from eval_lib import CustomEvalMetric, EvalTestCase, GEval, evaluate
from task import emit, rows, task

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
