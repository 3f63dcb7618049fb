"""The explorers in JupyterLab, started by `omicskit lab`, in a 1280 x 720 window."""

import io

import numpy as np
import pytest
from PIL import Image

from benchmarks.lab import get_slider, start_jupyterlab

pytest.importorskip("playwright")
pytestmark = pytest.mark.browser

SETUP = 'import omicskit as ok\nok.plot.setup()\ncohort = ok.datasets.load("demo")'
EXPLORE = "explorer = ok.widgets.explore(cohort)\nexplorer"
PANELS = ("map", "similarity", "survival", "markers")
# Charts are canvases, so the colours of their marks and text are recorded as they are painted.
RECORD_PAINTED_COLOURS = """
window.paintedColours = new Set();
const styleByMethod = { fill: "fillStyle", fillText: "fillStyle", stroke: "strokeStyle" };
for (const [method, style] of Object.entries(styleByMethod)) {
  const paint = CanvasRenderingContext2D.prototype[method];
  CanvasRenderingContext2D.prototype[method] = function (...options) {
    paintedColours.add(this[style]);
    return paint.apply(this, options);
  };
}
"""


@pytest.fixture
def lab(tmp_path):
    with start_jupyterlab(tmp_path) as lab:
        lab.page.set_viewport_size({"width": 1280, "height": 720})
        yield lab
        assert lab.blocked_urls == []


def run_command(lab, command, **arguments):
    script = "([name, options]) => jupyterapp.commands.execute(name, options).then(() => {})"
    lab.page.evaluate(script, [command, arguments])


def select_dark_theme(lab):
    run_command(lab, "apputils:change-theme", theme="JupyterLab Dark")
    lab.page.locator("body[data-jp-theme-light=false]").wait_for(state="attached")
    lab.page.locator("#jupyterlab-splash").wait_for(state="detached")


def capture_panels(explorer):
    canvases = {name: explorer.locator(f"[data-panel={name}] canvas") for name in PANELS}
    return {name: canvas.evaluate("c => c.toDataURL()") for name, canvas in canvases.items()}


def type_value(explorer, label, text):
    readout = explorer.locator(".widget-slider", has_text=label).locator(".widget-readout")
    readout.fill(text)
    readout.press("Enter")
    return readout


def test_controls_and_brush_update_charts_and_model(lab):
    lab.run_cells(SETUP, EXPLORE)
    explorer = lab.get_explorer()
    before = capture_panels(explorer)
    get_slider(explorer, "Number of clusters").press("ArrowRight")
    explorer.get_by_text("SNF finds 5 clusters").wait_for()
    lab.wait_until_idle(explorer)
    after = capture_panels(explorer)
    assert all(after[name] != before[name] for name in PANELS)
    assert lab.evaluate_expression("explorer.model.n_clusters_") == "5"
    assert "ok.SNF(n_clusters=5)" in explorer.locator("pre").inner_text()

    # Drag across the left part of the scatter plot, from top to bottom.
    canvas, mouse = explorer.locator("[data-panel=map] canvas"), lab.page.mouse
    canvas.hover(position={"x": 7, "y": 7})
    box = canvas.bounding_box()
    mouse.down()
    mouse.move(box["x"] + 120, box["y"] + box["height"] - 2, steps=5)
    mouse.up()
    explorer.get_by_text("Higher (red) and lower (blue)").wait_for()
    lab.wait_until_idle(explorer)
    assert all(capture_panels(explorer)[name] != after[name] for name in ("map", "markers"))
    x = "explorer.frames['map'].data['x']"
    assert (
        lab.evaluate_expression(
            f"bool({x}[explorer.selected].max() < {x}.drop(explorer.selected).min())"
        )
        == "True"
    )
    canvas.click(position={"x": 7, "y": 7})
    explorer.get_by_text("Drag across samples").wait_for()

    type_value(explorer, "sigma", "0.45")
    explorer.locator("pre", has_text="sigma=0.45").wait_for()
    readout = type_value(explorer, "sigma", "99")
    explorer.get_by_role("alert").get_by_text("sigma must be a number").wait_for()
    assert readout.inner_text() == "0.45"
    explorer.get_by_label("Method").select_option("NEMO")
    explorer.get_by_text("NEMO finds").wait_for()
    explorer.get_by_label("Method").select_option("SNF")
    explorer.locator("pre", has_text="sigma=0.45").wait_for()
    assert readout.inner_text() == "0.45"
    for label in ("standardise", "use mrna"):
        assert len(explorer.get_by_text(label, exact=True).get_attribute("title")) > 20

    for view in ("mrna", "methylation", "protein"):
        explorer.get_by_label(f"use {view}").uncheck()
    explorer.get_by_role("alert").get_by_text("Choose at least one view").wait_for()
    assert lab.errors == []


def test_reopened_notebook_shows_last_state_until_cell_is_run(lab, tmp_path):
    lab.run_cells(SETUP, EXPLORE)
    explorer, snapshot = lab.get_explorer(), lab.page.locator(".omicskit-snapshot")
    get_slider(explorer, "Number of clusters").press("ArrowRight")
    snapshot.get_by_text("Number of clusters, k: 5").wait_for(state="attached")
    assert not snapshot.is_visible()

    run_command(lab, "docmanager:save")
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    lab.page.reload()
    error = lab.page.get_by_text("model not found")
    error.wait_for(state="attached")
    assert not error.is_visible() and snapshot.locator("img").is_visible()
    for text in ("To make it live", "Number of clusters, k: 5", "ok.SNF(n_clusters=5)"):
        assert text in snapshot.inner_text()
    lab.page.screenshot(path=tmp_path / "reopened.png")

    run_command(lab, "notebook:run-all-cells")
    assert lab.get_explorer().is_visible() and not snapshot.is_visible()


def test_every_explorer_fits_pane_in_dark_theme(lab, tmp_path):
    names = ["explore", "factors", "joint_and_individual", "fusion", "consensus", "chain"]
    calls = [f"{name}(cohort)" for name in names] + ["adherence()", "simulator()"]
    lab.run_cells(SETUP, *(f"ok.widgets.{call}" for call in calls))
    select_dark_theme(lab)
    assert lab.page.locator("#filebrowser").is_visible()
    pane = lab.page.locator(".jp-Notebook").bounding_box()
    for index, call in enumerate(calls):
        explorer = lab.get_explorer(index)
        assert explorer.bounding_box()["height"] <= pane["height"], call
        for row in explorer.locator(".omicskit-row").all():
            tops = {panel.bounding_box()["y"] for panel in row.locator(".omicskit-panel").all()}
            assert len(tops) == 1, call
        explorer.screenshot(path=tmp_path / f"explorer_{index}.png")


def test_charts_are_visible_in_dark_theme_and_progress_leaves_no_stderr(lab, tmp_path):
    lab.page.add_init_script(RECORD_PAINTED_COLOURS)
    lab.run_cells("")
    select_dark_theme(lab)  # a chart reads the theme once, when it is rendered
    lab.run_cells(
        SETUP,
        "import time\nfrom omicskit.progress import track_progress\n"
        "for _ in track_progress(range(25), 'Waiting'):\n    time.sleep(0.1)",
        "model = ok.BCC(4, n_chains=4).fit(ok.prepare(cohort).complete())\n"
        "ok.plot.diagnostics(model)",
        "ok.plot.certainty(model)",
        "ok.plot.choose_k(ok.validate.choose_k(ok.NEMO([2, 3, 4]), cohort, n_subsamples=3))",
    )
    for index in range(3):
        chart = lab.page.locator(".jp-RenderedVegaCommon5 :is(canvas, svg.marks)").nth(index)
        image = Image.open(io.BytesIO(chart.screenshot(path=tmp_path / f"chart_{index}.png")))
        assert np.median(image.convert("L")) == 0x33  # the background
    colours = set(lab.page.evaluate("[...paintedColours]"))
    assert len(colours) > 3 and not {"#333333", "#000000"} & colours
    assert lab.page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count() == 0
    assert lab.page.locator(".jp-OutputArea-output", has_text="Waiting").count() == 0
