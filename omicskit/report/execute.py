"""Read the project's notebooks, and execute one in a Jupyter kernel with papermill."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from omicskit.report.materials import ROOT

_EXIT_TIMEOUT_SECONDS = 30


class _CurrentPythonKernelManager(AsyncKernelManager):
    """Start a kernel of the running interpreter, and let it exit like any Python process."""

    def __init__(self, **options: Any) -> None:
        # Installed kernels are ignored: JUPYTER_PATH can make "python3" another interpreter.
        spec_manager = KernelSpecManager(kernel_dirs=[])
        super().__init__(kernel_spec_manager=spec_manager, transport_encryption="auto", **options)

    async def shutdown_kernel(self, now: bool = False, restart: bool = False) -> None:  # type: ignore[override]
        """Call `exit()` in the kernel, so that its exit handlers stop joblib's workers.

        A shutdown request signals the kernel's whole process group instead, which interrupts
        the workers and leaks their semaphores. It remains for a kernel that does not exit.
        """
        client = self.client()
        client.start_channels(hb=False)
        try:
            client.execute("exit()", silent=True)
            with suppress(TimeoutError):
                async with asyncio.timeout(_EXIT_TIMEOUT_SECONDS):
                    while await self.is_alive():
                        await asyncio.sleep(0.05)
        finally:
            client.stop_channels()
        if await self.is_alive():
            await super().shutdown_kernel(now=True, restart=restart)


def read_notebook(path: Path | str) -> nbformat.NotebookNode:
    """Read a notebook. A relative `path`, such as "notebooks/report.ipynb", starts at `ROOT`."""
    return nbformat.read(ROOT / path, as_version=4)


def get_preset_parameters(notebook: nbformat.NotebookNode, preset: str) -> dict[str, Any]:
    """Return the parameters in the notebook's metadata for the "smallest" or "book" preset."""
    return dict(notebook.metadata.get("omicskit", {}).get(preset, {}))


def execute_notebook(
    notebook: nbformat.NotebookNode,
    parameters: Mapping[str, Any],
    *,
    working_directory: Path | None = None,
) -> nbformat.NotebookNode:
    """Execute `notebook` in a new kernel, and return a copy with its outputs."""
    return papermill.execute_notebook(
        notebook,
        None,
        dict(parameters),
        kernel_name="python3",
        language="python",
        progress_bar=False,
        kernel_manager_class=_CurrentPythonKernelManager,
        extra_arguments=["--HistoryManager.hist_file=:memory:"],
        store_widget_state=False,
        resources={"metadata": {"path": str(working_directory or Path.cwd())}},
    )
