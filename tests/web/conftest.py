import pytest
from aiohttp import web

from support.servers import LoopbackServer
from support.web import serving, write_studio


@pytest.fixture
def studio(project):
    return write_studio(project)


@pytest.fixture
def site(project):
    with serving(project.root) as client:
        yield client


@pytest.fixture
def bot():
    """An application under test. It echoes its Authorization header, and keeps each in `bot.heard`."""

    async def answer(request):
        server.heard.append(request.headers.get("Authorization"))
        if target := request.query.get("go"):
            raise web.HTTPTemporaryRedirect(target)
        said = (await request.json())["message"]
        return web.json_response(
            {"reply": {"text": f"About {said}"}, "meta": {"score": 0.93}, "echo": server.heard[-1]}
        )

    server = LoopbackServer(answer)
    server.heard = []
    yield server
    server.close()
