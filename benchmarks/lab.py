"""JupyterLab as `omicskit lab` starts it, in Chromium, for the browser tests and the timings."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import nbformat
import psutil

_LOOPBACK = "127.0.0.1"
_TIMEOUT = 240  # seconds; a first fit compiles its kernels
_SETTINGS = {
    "ServerApp": {"ip": _LOOPBACK, "port_retries": 0},
    "LabApp": {"expose_app_in_browser": True},
}
_OVERRIDES = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false"},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}
_KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
_EVALUATE = f"""async (expression) => {{
  const request = {{ code: "", user_expressions: {{ answer: expression }} }};
  const {{ answer }} = (await {_KERNEL}.requestExecute(request).done).content.user_expressions;
  return answer.data?.["text/plain"] ?? `${{answer.ename}}: ${{answer.evalue}}`;
}}"""


@dataclass
class Lab:
    """A browser page on a running server. `blocked_urls` lists its aborted external requests."""

    page: Any
    directory: Path
    address: str
    token: str
    blocked_urls: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def run_notebook(self, path: str) -> None:
        """Open a notebook in the served directory, and run all of its cells."""
        self.page.goto(f"{self.address}/lab/tree/{path}?token={self.token}&reset")
        self.page.wait_for_function(f"{_KERNEL}?.status === 'idle'")
        self.page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => {})")

    def run_cells(self, *sources: str) -> None:
        """Write a notebook of these cells, and run it."""
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        cells = [nbformat.v4.new_code_cell(source) for source in sources]
        name = f"{secrets.token_hex(4)}.ipynb"
        nbformat.write(
            nbformat.v4.new_notebook(cells=cells, metadata=kernel), self.directory / name
        )
        self.run_notebook(name)

    def evaluate_expression(self, expression: str) -> str:
        """Return the repr of a Python expression, from the open notebook's kernel."""
        return self.page.evaluate(_EVALUATE, expression)

    def get_explorer(self, index: int = -1) -> Any:
        """Return one of the page's explorers, once its charts are drawn."""
        explorer = self.page.locator(".omicskit-explorer").nth(index)
        explorer.locator("[data-request]").first.wait_for()
        self.wait_until_idle(explorer)
        return explorer

    def wait_until_idle(self, explorer: Any) -> None:
        """Wait until an explorer has no pending redraw."""
        pending = ".omicskit-busy, .omicskit-stale, .omicskit-panel:not([data-request])"
        explorer.locator(pending).first.wait_for(state="detached")


def get_slider(explorer: Any, label: str) -> Any:
    """Return the handle of a slider, which the arrow keys move."""
    return explorer.locator(".widget-slider", has_text=label).locator(".noUi-handle")


@contextmanager
def start_jupyterlab(scratch: Path) -> Iterator[Lab]:
    """Serve a new directory under `scratch`, and open a 1366 x 768 page."""
    from playwright.sync_api import sync_playwright

    with _start_server(scratch) as (address, token), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.set_default_timeout(1000 * _TIMEOUT)
        lab = Lab(page, scratch / "lab", address, token)

        def block_request(route: Any) -> None:
            lab.blocked_urls.append(route.request.url)
            route.abort()

        page.route(lambda url: urlsplit(url).hostname not in (_LOOPBACK, None), block_request)
        page.on("pageerror", lambda error: lab.errors.append(str(error)))
        yield lab
        browser.close()


@contextmanager
def _start_server(scratch: Path) -> Iterator[tuple[str, str]]:
    files = {scratch / "config" / "jupyter_lab_config.json": _SETTINGS}
    for name, values in _OVERRIDES.items():
        files[scratch / "settings" / f"{name}.jupyterlab-settings"] = values
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content), encoding="utf-8")
    with socket.create_server((_LOOPBACK, 0)) as probe:
        port, token = probe.getsockname()[1], secrets.token_hex(16)
    environment = os.environ | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(scratch / "config"),
        "JUPYTER_RUNTIME_DIR": str(scratch / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(scratch / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(scratch / "workspaces"),
    }
    command = [sys.executable, "-m", "omicskit", "lab", str(scratch / "lab"), "--no-browser"]
    log = scratch / "server.log"
    with log.open("wb") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        server = psutil.Popen([*command, "--port", str(port)], env=environment, **streams)
    try:
        deadline = time.monotonic() + _TIMEOUT
        while b"is running at" not in log.read_bytes():
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"JupyterLab did not start:\n{log.read_text(encoding='utf-8')}")
            time.sleep(0.1)
        yield f"http://{_LOOPBACK}:{port}", token
    finally:
        processes = [server, *server.children(recursive=True)] if server.poll() is None else []
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(processes, timeout=5)
