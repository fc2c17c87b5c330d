"""An aiohttp application on a loopback port, served from a thread."""

import asyncio
import socket
import threading

from aiohttp import web


class LoopbackServer:
    def __init__(self, handle, tls=None):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        app = web.Application(client_max_size=50_000_000)
        app.router.add_route("*", r"/{path:[\s\S]*}", handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True)
        self._wait(self._runner.setup())
        self._wait(web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024, ssl_context=tls).start())
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._runner.addresses[0][1]}"

    def _wait(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def close(self):
        self._wait(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
