"""Render HTML that needs no network and no kernel, from the jinja2 templates."""

import copy
from functools import cache
from typing import Any

import jinja2
import nbformat
from markupsafe import Markup

from omicskit.report.frontend import get_frontend

CHART_MIME_TYPE = "application/vnd.vegalite.v5+json"
WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("omicskit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # Vega-Lite lays out some properties in the order of their keys.
    environment.policies["json.dumps_kwargs"] = {"sort_keys": False, "separators": (",", ":")}
    return environment


def render_block(macro: str, **fields: Any) -> Markup:
    """Render one macro of templates/blocks.html, with every field escaped."""
    return getattr(_get_environment().get_template("blocks.html").module, macro)(**fields)


def render_page(**fields: Any) -> str:
    """Render templates/page.html, a single file that includes its styles and scripts."""
    template = _get_environment().get_template("page.html")
    return template.render(vega_bundle=Markup(build_vega_bundle()), **fields)


def build_vega_bundle() -> str:
    """Return Vega, Vega-Lite and vega-embed as one script that declares no global variable."""
    return f"(()=>{{{get_frontend().get_vega_script()}\n}})();"


def convert_for_web(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Return a copy of an executed notebook with HTML charts, and no progress bars or widgets."""
    notebook = copy.deepcopy(notebook)
    for cell_index, cell in enumerate(notebook.cells):
        if cell.cell_type != "code":
            continue
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for output_index, output in enumerate(cell.outputs):
            data = output.get("data", {})
            data.pop(WIDGET_MIME_TYPE, None)
            if CHART_MIME_TYPE in data:
                element_id = f"chart-{cell_index}-{output_index}"
                chart = render_block("book_chart", id=element_id, spec=data[CHART_MIME_TYPE])
                output.data = {"text/html": str(chart)}
    return notebook
