from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import LLMJudge
from task import emit, rows, task

judge = LLMJudge(rubric=task.rubric, model=f"openai-chat:{task.model}", include_input=True)
cases = [Case(name=row["id"], inputs=f"{row['input']} ({number})") for number, row in enumerate(rows)]
outputs = {case.inputs: row["actual_output"] for case, row in zip(cases, rows, strict=True)}


async def recorded_output(inputs: str) -> str:
    return outputs[inputs]


report = Dataset(name="rows", cases=cases, evaluators=[judge]).evaluate_sync(recorded_output, progress=False)
for case in report.cases:
    emit(next((each.value for each in case.assertions.values()), None))
