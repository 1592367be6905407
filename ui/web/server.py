"""Starts Streamlit, with settings that keep it private."""

import socket
from typing import Any
from urllib.parse import urlsplit

import streamlit as st
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Receive, Scope, Send

from backtest import InputError
from ui.web.app import draw, on_fault
from ui.web.loading import Defaults, Workbench
from ui.web.paths import Paths
from ui.web.searching.supervisor import Searches

LOOPBACK = ("127.0.0.1", "localhost", "::1")

_OPTIONS = {
    "browser.gatherUsageStats": False,
    "server.headless": True,
    "server.fileWatcherType": "none",
    "server.enableAgentApi": False,
    "server.maxUploadSize": 1024,  # megabytes
    "runner.postScriptGC": False,  # a full collection after each click holds up the end of the page
    "logger.hideWelcomeMessage": True,  # printing it can look up this machine's outside address
    "logger.enableRich": False,
    "global.disableWidgetStateDuplicationWarning": True,  # `state.field` sets both on purpose
    "global.developmentMode": False,
    "client.toolbarMode": "viewer",
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.disableDataExport": True,  # a table's own CSV would let users' text become a formula
    "theme.baseFontSize": 15,
    "theme.light.primaryColor": "#2563eb",
    "theme.dark.primaryColor": "#3b82f6",
    "theme.dark.backgroundColor": "#11151c",
    "theme.dark.secondaryBackgroundColor": "#1d232d",
}


class SameOrigin:
    """Refuses a WebSocket that another site's page opens. Streamlit would ask an outside host before refusing it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            headers = Headers(scope=scope)
            if "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host"):
                await send({"type": "websocket.close", "code": 1008})
                return
        await self._app(scope, receive, send)


def options(host: str, port: int) -> dict[str, Any]:
    """They beat Streamlit's own files and variables."""
    names = {"server.allowedHosts": list(LOOPBACK)} if host in LOOPBACK else {}
    return _OPTIONS | names | {"server.address": host, "server.port": port}


def free_port(host: str, port: int) -> int:
    """`port` if it can be listened on, or for 0 any that can."""
    try:
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port or --host."
        ) from error


def serve(host: str, port: int, paths: Paths, defaults: Defaults) -> None:
    """Until a signal ends it. Given a function, Streamlit does not put its folder first on the import path."""
    bench = Workbench(paths, Searches(paths.store), defaults)

    def main() -> None:
        draw(bench)

    st.App(main, middleware=[Middleware(SameOrigin)], on_script_error=on_fault).run(config=options(host, port))
