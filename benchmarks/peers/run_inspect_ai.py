import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.scorer import model_graded_qa
from inspect_ai.solver import Generate, Solver, TaskState, solver
from task import emit, rows, task


@solver
def recorded_output() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        state.output = ModelOutput.from_content("recorded", state.metadata["output"])
        return state

    return solve


samples = [Sample(input=row["input"], target=task.rubric, metadata={"output": row["actual_output"]}) for row in rows]
grading = inspect_ai.Task(dataset=samples, solver=recorded_output(), scorer=model_graded_qa())
[log] = inspect_ai.eval(grading, model=get_model(f"openai/{task.model}", responses_api=False), display="none")
for sample in log.samples:
    emit(next(iter(sample.scores.values())).value if sample.scores else None)
