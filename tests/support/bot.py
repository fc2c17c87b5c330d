import json

import pytest
from aiohttp import web

from support.servers import LoopbackServer

SECRET = "s3cret/token+value"


class Bot:
    """A small application under test. It echoes its credentials, as careless ones do."""

    secret = SECRET

    def __init__(self):
        self.requests = []
        self.answer = lambda message: f"Answer to {message}"
        self.override = None
        self.server = LoopbackServer(self._handle)

    async def _handle(self, request):
        body = json.loads(await request.text() or "{}")
        self.requests.append({"url": request.rel_url, "headers": request.headers, "body": body})
        if self.override and (response := self.override(request)) is not None:
            return response
        reply = {"reply": {"text": self.answer(body.get("message"))}, "metadata": {"score": 0.875}}
        return web.json_response(reply | {"debug": dict(request.headers)})

    def connector(self, **changes):
        return {
            "url": f"{self.server.url}/chat",
            "headers": {"Authorization": "Bearer ${CALIBRANT_SECRET_BOT}"},
            "body": {"message": "{{input}}"},
            "outputs": {"actual_output": "reply.text", "confidence": "metadata.score"},
        } | changes


@pytest.fixture
def bot(monkeypatch):
    monkeypatch.setenv("CALIBRANT_SECRET_BOT", SECRET)
    application = Bot()
    yield application
    application.server.close()
