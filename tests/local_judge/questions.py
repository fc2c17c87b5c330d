"""Short ways to write questions and queries."""

from calibrant.core.judging import NOT_APPLICABLE, JudgeRequest, Option, Question

VERDICTS = ("none", "minor", "partial", "mostly", "fully")


def criterion(text="The response is polite.", labels=VERDICTS, anchors=None, **fields):
    labels = (*labels, NOT_APPLICABLE) if fields.get("when") else labels
    options = tuple(Option(label, (anchors or {}).get(label, "")) for label in labels)
    return Question("criterion", text, options, **fields)


def rating(lowest=1, highest=5, text="The response is helpful.", anchors=None):
    options = tuple(Option(str(point), (anchors or {}).get(point, "")) for point in range(lowest, highest + 1))
    return Question("rating", text, options)


def query(*questions, output="It went out today.", fields=None, **settings):
    evidence = {"input": "Where is my refund?", "actual_output": output, **(fields or {})}
    return JudgeRequest(questions, evidence, **settings)
