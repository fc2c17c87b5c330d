from deepeval import evaluate
from deepeval.evaluate import DisplayConfig
from deepeval.metrics import GEval
from deepeval.test_case import LLMTestCase, SingleTurnParams
from task import emit, rows, task

shown = [SingleTurnParams.INPUT, SingleTurnParams.ACTUAL_OUTPUT]
metric = GEval(name="rubric", criteria=task.rubric, evaluation_params=shown, model=task.model)
cases = [LLMTestCase(input=row["input"], actual_output=row["actual_output"]) for row in rows]

if task.concurrency == 1:
    for case in cases:
        try:
            emit(metric.measure(case, _show_indicator=False))
        except ValueError:
            emit(None)
else:
    quiet = DisplayConfig(show_indicator=False, print_results=False)
    for result in evaluate(cases, [metric], display_config=quiet).test_results:
        emit(result.metrics_data[0].score)
