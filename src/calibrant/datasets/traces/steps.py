"""What a span did, whichever conventions name its attributes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from calibrant.core.case import as_text
from calibrant.datasets.conversations import Turn, as_list, is_message, parsed, tool_call, turns_of
from calibrant.datasets.traces.spans import Span

Kind = Literal["model", "agent", "chain", "tool", "retriever", "own", "other"]
"""An `agent` answers a user. A `chain` does only if it holds a model. `own` has our attributes."""


_OWN_PREFIX = "calibrant."
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "completion", "llm", "generation"), "model"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "agent"), "agent"),
    **dict.fromkeys(("chain", "span", "workflow"), "chain"),
    **dict.fromkeys(("execute_tool", "tool", "guardrail", "evaluator"), "tool"),
    **dict.fromkeys(("retrieval", "retriever", "reranker"), "retriever"),
}
_KIND_KEYS = (
    "langsmith.span.kind",
    "langfuse.observation.type",
    "openinference.span.kind",
    "gen_ai.operation.name",
    "traceloop.span.kind",
)
_LIKE_A_MODEL = re.compile(
    r"gen_ai\.(prompt|completion|output\.messages|request\.model)|llm\.(model_name|output_messages)"
)
_INDEXED = re.compile(r"(.+?)\.([0-9]{1,6})\.(.+)")
_WRAPPED = ("input.value", "langfuse.observation.input", "langfuse.trace.input", "traceloop.entity.input")
_SIDES = {
    "user": (
        ("gen_ai.input.messages", "pydantic_ai.all_messages", "ai.prompt.messages"),
        ("gen_ai.prompt", "llm.input_messages"),
        ("gen_ai.prompt", "ai.prompt", *_WRAPPED),
    ),
    "assistant": (
        ("gen_ai.output.messages",),
        ("gen_ai.completion", "llm.output_messages"),
        ("gen_ai.completion", *(each.replace("input", "output") for each in _WRAPPED)),
    ),
}
"""For each side: the attributes that list messages, those that number them, and those that may hold anything."""
_PAYLOAD_KEYS = (
    "messages",
    "choices",
    "generations",
    "message",
    "output",
    "input",
    "prompt",
    "answer",
    "question",
    "query",
    "response",
    "result",
    "text",
)
_FINAL_TOOL = "final_result"
"""pydantic-ai's structured answer is a call to this."""


@dataclass
class Step:
    id: str
    parent: str
    is_root: bool
    start: int
    end: int
    kind: Kind = "other"
    operation: str = ""
    problem: str = ""
    """The reason why it cannot be an answer, if that is known from the span alone."""
    asked: list[Turn] = field(default_factory=list)
    answered: list[Turn] = field(default_factory=list)
    documents: list[Any] = field(default_factory=list)
    calls: list[Any] = field(default_factory=list)
    """A tool's own."""
    fields: dict[str, Any] = field(default_factory=dict)
    is_reranker: bool = False

    @property
    def answer(self) -> Any:
        """None where the turn goes on."""
        last = self.answered[-1] if self.answered else {}
        return last["content"] if last.get("role") == "assistant" and not last.get("tool_calls") else None


class _CutShortError(Exception):
    pass


def step_of(span: Span, wanted: Collection[str] = ()) -> Step:
    """Of the span's other attributes, only the `wanted` ones are kept."""
    given = span.attributes
    step = Step(
        span.id,
        span.parent,
        span.is_root,
        span.start,
        span.end,
        _kind(given),
        as_text(given.get("gen_ai.operation.name")),
    )
    step.fields = {name: found[name] for found in (span.resource, given) for name in wanted if name in found}
    step.fields |= {
        name.removeprefix(_OWN_PREFIX): value for name, value in given.items() if name.startswith(_OWN_PREFIX)
    }
    try:
        _read(step, span)
    except _CutShortError:
        step.problem = "cut_short"
    except (RecursionError, TypeError, AttributeError, LookupError):
        step.problem = "unreadable"
    if step.problem:
        step.asked, step.answered = [], []
    return step


def _kind(given: Mapping[str, Any]) -> Kind:
    if {f"{_OWN_PREFIX}input", f"{_OWN_PREFIX}actual_output"} <= given.keys():
        return "own"
    if named := as_text(given.get("ai.operationId")):
        if re.fullmatch(r"ai\.(generate|stream)(Text|Object)(\.do\w+)?", named):
            return "model" if ".do" in named else "agent"
        return "tool" if named == "ai.toolCall" else "other"
    if "langfuse.trace.output" in given and given.get("langfuse.observation.type") != "generation":
        return "agent"
    if named := next((as_text(given[key]).lower() for key in _KIND_KEYS if given.get(key)), ""):
        return _KINDS.get(named, "other")
    if "gen_ai.retrieval.documents" in given and not any(map(_LIKE_A_MODEL.match, given)):
        return "retriever"
    return "model" if any(map(_LIKE_A_MODEL.match, given)) and given.get("llm.request.type") != "embedding" else "other"


def _read(step: Step, span: Span) -> None:
    given = span.attributes

    def first(*names: str) -> Any:
        return next((given[name] for name in names if given.get(name) not in (None, "")), None)

    about = {
        "group": first("gen_ai.conversation.id", "session.id", "langfuse.session.id"),
        "model": first(
            "gen_ai.response.model",
            "gen_ai.request.model",
            "llm.model_name",
            "langfuse.observation.model.name",
            "ai.model.id",
        ),
    }
    step.fields = {name: value for name, value in about.items() if value} | step.fields
    step.documents = as_list(parsed(given.get("gen_ai.retrieval.documents")))
    if step.kind == "tool" and as_text(first(*_KIND_KEYS)).lower() not in ("guardrail", "evaluator"):
        name = first("gen_ai.tool.name", "tool.name", "ai.toolCall.name") or span.name
        arguments = first(
            "gen_ai.tool.call.arguments", "tool_arguments", "ai.toolCall.args", "gen_ai.prompt", *_WRAPPED
        )
        step.calls = [tool_call({"name": name, "arguments": arguments})]
    elif step.kind == "retriever":
        numbered = _numbered(given, "reranker.output_documents") or _numbered(given, "retrieval.documents")
        found = (
            step.documents
            or [each.get("document.content") for each in numbered]
            or _documents(first(*_SIDES["assistant"][2]))
        )
        step.documents = [each for each in found if each]
        step.is_reranker = as_text(first(*_KIND_KEYS)).lower() == "reranker"
        step.asked = turns_of(as_text(first("gen_ai.retrieval.query.text", "gen_ai.prompt", *_WRAPPED)))
    elif step.kind in ("model", "agent", "chain"):
        instructions = (
            turns_of({"parts": parsed(given["gen_ai.system_instructions"])}, "system")
            if "gen_ai.system_instructions" in given
            else []
        )
        step.asked, step.answered = [*instructions, *_messages(given, "user", step.kind)], _answered(given, step.kind)
        if "pydantic_ai.all_messages" in given:  # They end with the answer.
            step.asked = step.asked[: max(at for at, each in enumerate(step.asked) if each["role"] == "assistant")]
        if span.failed and step.kind != "chain":
            step.problem = "failed"
        elif step.kind == "model" and not (step.asked and step.answered):
            step.problem = "no_content"


def _answered(given: Mapping[str, Any], kind: Kind) -> list[Turn]:
    structured = next((given[name] for name in (_FINAL_TOOL, "ai.response.object") if name in given), None)
    if structured is not None:
        return turns_of(as_text(structured), "assistant")
    if {"ai.response.text", "ai.response.toolCalls"} & given.keys():
        calls = as_list(parsed(given.get("ai.response.toolCalls"))) if kind == "model" else []
        return turns_of({"content": given.get("ai.response.text"), "tool_calls": calls}, "assistant")
    turns = _messages(given, "assistant", kind)
    if kind == "model" and not any("tool_calls" in each or each["role"] == "tool" for each in turns):
        return turns[:1]  # The others are alternative choices.
    calls = turns[-1].get("tool_calls", []) if turns else []
    if final := next((each for each in calls if each["name"] == _FINAL_TOOL), None):
        return turns_of(as_text(final["arguments"]), "assistant")
    return turns


def _messages(given: Mapping[str, Any], role: str, kind: Kind) -> list[Turn]:
    listing, numbering, holding = _SIDES[role]
    for value in (parsed(given[name]) for name in listing if given.get(name)):
        if isinstance(value, str) and value.lstrip().startswith("[{"):
            raise _CutShortError
        if value:
            return turns_of(value, role)
    for prefix in numbering:
        if messages := [_numbered_message(each) for each in _numbered(given, prefix)]:
            return turns_of(messages, role)
    for value in (given[name] for name in holding if given.get(name) is not None):
        if (kind, role) == ("model", "assistant") and _is_own_json(parsed(value)):
            return turns_of(as_text(value), role)
        if (turns := _unwrapped(parsed(value), role)) is not None:
            return turns
        # What a model said may be JSON, but a chain's unknown structure is its own state.
        return turns_of(as_text(value), role) if kind == "model" else []
    return []


def _is_own_json(value: Any) -> bool:
    """A model's structured answer, which is judged whole. An API's reply has messages under one of its keys."""
    if not isinstance(value, dict) or is_message(value):
        return False
    return not any(
        isinstance(value.get(key), list | dict) for key in ("messages", "choices", "generations", "message", "output")
    )


def _unwrapped(value: Any, role: str) -> list[Turn] | None:
    """The messages inside a request, a reply or a chain's values. None if it is no such thing."""
    if isinstance(value, str):
        if re.match(r'\s*(\[\s*\{\s*"role"|\{\s*"(messages|generations|choices)")', value):
            raise _CutShortError
        return turns_of(value, role)
    if isinstance(value, list):
        if value and all(map(is_message, value)):
            return turns_of(value, role)
        return _unwrapped(value[0], role) if value and isinstance(value[0], list | dict) else None
    if is_message(value):
        return turns_of(value, role)
    if not isinstance(value, dict):
        return None
    keys = [key for key in _PAYLOAD_KEYS if value.get(key)] or ([*value] if len(value) == 1 and role == "user" else [])
    found = _unwrapped(value[keys[0]], role) if keys else None
    instructions = value.get("system") or value.get("instructions") if role == "user" else None
    return [*turns_of({"content": instructions}, "system"), *found] if found and instructions else found


def _numbered(given: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The items of a list whose attributes are named `PREFIX.0.KEY`."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in given.items():
        if key.startswith(prefix) and (match := _INDEXED.fullmatch(key)) and match[1] == prefix:
            items.setdefault(int(match[2]), {})[match[3]] = value
    return [items[index] for index in sorted(items)]


def _numbered_message(item: Mapping[str, Any]) -> dict[str, Any]:
    flat = {key.removeprefix("message."): value for key, value in item.items()}

    def part(each: Mapping[str, Any]) -> dict[str, Any]:
        url = each.get("message_content.image.image.url")
        text = {"type": each.get("message_content.type", "text"), "text": each.get("message_content.text")}
        return {"type": "image_url", "image_url": url} if url else text

    calls = [{key.rpartition(".")[2]: value for key, value in each.items()} for each in _numbered(flat, "tool_calls")]
    content = [*map(part, _numbered(flat, "contents"))] or flat.get("content")
    return {"role": flat.get("role"), "content": content, "tool_calls": calls}


def _documents(output: Any) -> list[Any]:
    found = parsed(output)
    if isinstance(found, dict):
        found = next((found[key] for key in ("documents", "output") if key in found), found)
    unwrapped = (each.get("kwargs", each) if isinstance(each, dict) else each for each in as_list(found))
    return [each.get("page_content", each) if isinstance(each, dict) else each for each in unwrapped]
