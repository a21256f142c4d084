import time
from contextlib import ExitStack

import pytest

from perturblab.news.crawler.loopback import QuietHandler, serve


class Server:
    """`routes` maps a path to a page, a status, (status, headers), a function of the request, or a list of them."""

    def __init__(self):
        self.routes, self.paths, self.times, self.headers = {}, [], [], []

    def answer(self, request):
        self.paths.append(request.path)
        self.times.append(time.monotonic())
        self.headers.append(request.headers)
        route = self.routes.get(request.path, 404)
        if isinstance(route, list):
            route = route.pop(0) if len(route) > 1 else route[0]
        if callable(route):
            route(request)
        elif isinstance(route, str):
            request.reply(200, route.encode())
        else:
            status, headers = route if isinstance(route, tuple) else (route, {})
            request.reply(status, headers=headers)


@pytest.fixture
def new_server():
    with ExitStack() as servers:

        def start():
            server = Server()

            class Handler(QuietHandler):
                def do_GET(self):
                    server.answer(self)

            server.origin = servers.enter_context(serve(Handler))
            server.host = server.origin.removeprefix("http://")
            return server

        yield start


@pytest.fixture
def server(new_server):
    return new_server()
