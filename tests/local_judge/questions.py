"""Short ways to write questions, and to ask them."""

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


async def ask(model, asked):
    return model.read(asked, (await model.send(model.request(asked))).body)


def run(engine, *requests):
    """Each request's results, from one batch."""
    return [results for results, _ in engine.run([engine.prepare(each) for each in requests])]


def plain_probability(engine, tokens, reply):
    """Of the reply's last tokens, from an ordinary forward pass."""
    import torch

    logits = engine.network(torch.tensor([tokens + reply[:-1]]), logits_to_keep=len(reply)).logits[0]
    return float(logits.softmax(-1)[range(len(reply)), reply].prod())
