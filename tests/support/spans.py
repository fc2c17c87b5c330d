"""Spans in the GenAI conventions, as OTLP's JSON."""

import json


def said(role, *parts, **more):
    return {"role": role, "parts": [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts], **more}


def chat(asked, answer, **more):
    messages = {"gen_ai.input.messages": json.dumps(asked), "gen_ai.output.messages": json.dumps([answer])}
    return {"gen_ai.operation.name": "chat", **messages, **more}


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(each) for each in value]}}
    kind = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}.get(type(value))
    return {kind: value} if kind else {}


def pairs(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]
