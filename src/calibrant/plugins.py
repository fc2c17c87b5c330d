"""What another package needs to add a kind of metric or a provider. CONTRIBUTING.md shows how."""

from calibrant.core.errors import RowError, RunStoppedError, TransientError, UnreadableReplyError, UsageError
from calibrant.core.judge_spec import ModelSpec
from calibrant.core.judging import Answer, Judge, JudgeRequest, Option, Question, WritingRequest
from calibrant.core.result import CriterionResult
from calibrant.metrics.forms import FormField
from calibrant.metrics.grade import Grade, Grader, PlannedRequest, ScoringContext
from calibrant.metrics.metric import Metric
from calibrant.models.base import Model, Reply, Usage
from calibrant.models.chat_model import ChatModel

__all__ = [
    "Answer",
    "ChatModel",
    "CriterionResult",
    "FormField",
    "Grade",
    "Grader",
    "Judge",
    "JudgeRequest",
    "Metric",
    "Model",
    "ModelSpec",
    "Option",
    "PlannedRequest",
    "Question",
    "Reply",
    "RowError",
    "RunStoppedError",
    "ScoringContext",
    "TransientError",
    "UnreadableReplyError",
    "Usage",
    "UsageError",
    "WritingRequest",
]
