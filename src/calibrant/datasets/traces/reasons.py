"""Why spans that look like a model's give no row."""

REASONS = {
    "no_content": "They hold no messages. Turn on content capture, on spans. For OpenTelemetry's own instrumentations, "
    "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental.",
    "cut_short": "Their messages are not whole JSON. Raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT.",
    "unreadable": "Their content is too large, or could not be read.",
    "endless": "Their trace has too many spans.",
    "failed": "The request failed, so nobody got an answer.",
    "tool_step": "They call a tool, so the answer comes later.",
    "inner_step": "They are steps on the way to an answer, which the user did not see.",
    "operation": "The plan's `operations` leaves them out.",
}

FAULTS = ("no_content", "cut_short", "unreadable", "endless")
"""The reasons that lose an answer."""
