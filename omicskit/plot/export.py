"""Export figures at a given width, with text that stays legible."""

import re
import textwrap
from pathlib import Path

from omicskit.data.writing import write_atomically
from omicskit.errors import InputError, check_choice, check_range
from omicskit.plot.spec import Figure, Spec

MIN_FONT_PT = 7
_PT_PER_MM = 72 / 25.4
_LEGEND_MOVE_SCALE = 0.6  # legends move below the panels before those get narrower than this
_MIN_PANEL_SCALE = 0.25  # below this fraction of its width, a panel's labels overlap
_NARROW_PANEL_WIDTH = 220  # pixels; with its labels, such a panel fits a phone
_CONCAT_KEYS = {"concat", "hconcat", "vconcat"}


def save(chart: Figure, path: str | Path, width_mm: float | None = None, dpi: int = 300) -> Path:
    """Write a chart as PDF, SVG or PNG, with no text under 7 pt.

    Parameters
    ----------
    chart : Altair chart
        Any chart.
    path : str or Path
        The file to write. Its extension selects the format.
    width_mm : float, optional
        The width of the figure. If scaling the whole chart to it would make text too small, the
        panels are narrowed instead. By default the chart keeps its size on screen.
    dpi : int, default 300
        The resolution of a PNG.

    Returns
    -------
    Path
        The file that was written.

    Examples
    --------
    >>> import omicskit as ok
    >>> chart = ok.plot.samples(ok.NEMO(3).fit(ok.simulate.clusters()))
    >>> ok.plot.save(chart, "map.svg", width_mm=120).name
    'map.svg'
    """
    import vl_convert

    path = Path(path)
    extension = path.suffix.lower()
    check_choice("The file extension", extension, (".pdf", ".svg", ".png"))
    check_range("dpi", dpi, 30, 2400)
    spec = chart.to_dict(validate=False)
    if width_mm is None:
        svg = _render_svg(spec)
        width_pt = _compute_default_width(svg)
    else:
        check_range("width_mm", width_mm, 20, 2000)
        width_pt = width_mm * _PT_PER_MM
        svg = _render_to_width(spec, width_pt)
    width, height = _get_view_box_size(svg)
    pixel_count = width_pt**2 * height / width * (dpi / 72) ** 2
    if extension == ".svg":
        content = _resize_svg(svg, width_pt / _PT_PER_MM, "mm").encode("utf-8")
    elif extension == ".pdf":
        content = vl_convert.svg_to_pdf(_resize_svg(svg, width_pt))  # its unit is the point
    elif pixel_count > 3e8:
        raise InputError(f"That PNG would have {pixel_count:,.0f} pixels. Lower dpi, or use PDF.")
    else:
        content = vl_convert.svg_to_png(_resize_svg(svg, width_pt), ppi=dpi)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
    return path


def resize_svg_for_print(svg: str) -> str:
    """Set an SVG's size in millimetres, as `save` does without `width_mm`."""
    return _resize_svg(svg, _compute_default_width(svg) / _PT_PER_MM, "mm")


def build_narrow_spec(spec: Spec) -> Spec:
    """Lay a chart out for a phone: one column of narrow panels, with the legends below."""
    return _move_legends_below(_stack_panels(spec))


def _stack_panels(spec: Spec) -> Spec:
    if not (keys := spec.keys() & _CONCAT_KEYS):
        width = spec.get("width", 0)
        is_wide = isinstance(width, int | float) and width > _NARROW_PANEL_WIDTH
        return _scale_panels(spec, _NARROW_PANEL_WIDTH / width if is_wide else 1)
    (key,) = keys
    stacked = {name: value for name, value in spec.items() if name not in (key, "columns")}
    if isinstance(spec.get("title"), dict):
        stacked["title"] = _wrap_title(spec["title"], _NARROW_PANEL_WIDTH)
    return stacked | {"vconcat": [_stack_panels(panel) for panel in spec[key]]}


def _render_svg(spec: Spec) -> str:
    import vl_convert

    return vl_convert.vegalite_to_svg(spec)


def _get_view_box_size(svg: str) -> tuple[float, float]:
    width, height = re.findall(r'viewBox="0 0 ([\d.]+) ([\d.]+)"', svg)[0]
    return float(width), float(height)


def _resize_svg(svg: str, width: float, unit: str = "") -> str:
    box_width, box_height = _get_view_box_size(svg)
    size = f'width="{width:.3f}{unit}" height="{width * box_height / box_width:.3f}{unit}"'
    return re.sub(r'width="[\d.]+" height="[\d.]+"', size, svg, count=1)


def _compute_min_width(svg: str) -> float:
    """Return the width, in points, at which the smallest text measures `MIN_FONT_PT`."""
    font_sizes = [float(size) for size in re.findall(r'<text[^>]* font-size="([\d.]+)px"', svg)]
    return _get_view_box_size(svg)[0] * MIN_FONT_PT / min(font_sizes) if font_sizes else 0


def _compute_default_width(svg: str) -> float:
    return max(0.75 * _get_view_box_size(svg)[0], _compute_min_width(svg))


def _render_to_width(spec: Spec, width_pt: float) -> str:
    """Render with the widest panels that leave the text legible, found by bisection."""

    def measure_width(candidate: Spec) -> float:
        return _compute_min_width(_render_svg(_scale_panels(candidate, _LEGEND_MOVE_SCALE)))

    svg = _render_svg(spec)
    if _compute_min_width(svg) <= width_pt:
        return svg
    if measure_width(spec) > width_pt:
        spec = min(spec, _move_legends_below(spec), key=measure_width)
    low, high = _MIN_PANEL_SCALE, 1.0
    svg = _render_svg(_scale_panels(spec, low))
    if _compute_min_width(svg) > width_pt:
        raise InputError(
            f"With text of {MIN_FONT_PT} pt, this chart needs a width of at least "
            f"{_compute_min_width(svg) / _PT_PER_MM + 0.5:.0f} mm.",
            python="Increase width_mm, or draw fewer panels.",
        )
    for _ in range(4):
        middle = (low + high) / 2
        trial = _render_svg(_scale_panels(spec, middle))
        if _compute_min_width(trial) <= width_pt:
            low, svg = middle, trial
        else:
            high = middle
    return svg


def _move_legends_below(spec: Spec) -> Spec:
    config = spec.get("config", {})
    legend = {"orient": "bottom", "columns": 2, **config.get("legend", {})}
    return {**spec, "config": {**config, "legend": legend}}


def _wrap_title(title: Spec, width: float) -> Spec:
    """Break a title into lines of about `width` pixels."""
    line_lengths = {"text": width / 6.5, "subtitle": width / 4.5}
    lines = {
        part: textwrap.wrap(title[part], max(int(length), 16))
        for part, length in line_lengths.items()
        if isinstance(title.get(part), str)
    }
    return title | lines


def _scale_panels(spec: Spec, factor: float) -> Spec:
    """Multiply every panel's width by `factor`. Only square panels change in height."""
    spec = dict(spec)
    width = spec.get("width", 300)
    if spec.keys() & {"mark", "layer"} and isinstance(width, int | float):
        if spec.get("height") == width:
            spec["height"] = width * factor
        spec["width"] = width * factor
        if isinstance(spec.get("title"), dict):
            spec["title"] = _wrap_title(spec["title"], spec["width"])
    for key in spec.keys() & _CONCAT_KEYS:
        spec[key] = [_scale_panels(panel, factor) for panel in spec[key]]
    if "spec" in spec:
        spec["spec"] = _scale_panels(spec["spec"], factor)
    return spec
