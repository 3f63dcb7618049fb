"""The widget that draws all of an explorer's charts, with its own copy of Vega."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import anywidget
import pandas as pd
import traitlets

from omicskit.plot.spec import Spec, records


@dataclass
class Panel:
    """A titled Vega-Lite chart, whose data are supplied later as frames."""

    name: str
    title: str
    spec: Spec


@dataclass
class Frame:
    """The content of one panel. With no rows, only the caption is displayed."""

    data: pd.DataFrame = field(default_factory=pd.DataFrame)
    caption: str = ""


@dataclass
class Update:
    """New frames by panel name. The other fields are read from a state's first update."""

    frames: dict[str, Frame]
    model: Any = None
    code: str = ""
    note: str = ""
    maximum_by_slider: dict[str, int] = field(default_factory=dict)  # ranges that follow the fit


@cache
def _bundle_script() -> str:
    import vl_convert

    source = Path(__file__).with_name("canvas.js").read_text(encoding="utf-8")
    return vl_convert.javascript_bundle(source)


class Canvas(anywidget.AnyWidget):
    """Rows of panels. A panel fades while its frame is older than `request`."""

    panels: Any = traitlets.List().tag(sync=True)
    request = traitlets.Int(0).tag(sync=True)
    # By label. ipywidgets ignores the tooltip of a labelled checkbox, so canvas.js sets it.
    tooltips: Any = traitlets.Dict().tag(sync=True)

    def __init__(self, rows: Sequence[Sequence[Panel]]) -> None:
        self._esm = _bundle_script()
        self._css = Path(__file__).with_name("canvas.css").read_text(encoding="utf-8")
        panels = [[asdict(panel) for panel in row] for row in rows]
        super().__init__(panels=panels, layout={"flex": "1 1 0", "min_width": "0"})
        # Each panel has its own trait, because changing a trait sends its whole value.
        empty = {"rows": [], "caption": "", "request": 0}
        names = [f"frame_{panel.name}" for row in rows for panel in row]
        self.add_traits(**{name: traitlets.Dict(empty).tag(sync=True) for name in names})

    def send_frames(self, frames: Mapping[str, Frame], request: int) -> None:
        """Send `frames` to their panels in one message."""
        with self.hold_sync():
            for name, frame in frames.items():
                state = {"rows": records(frame.data), "caption": frame.caption, "request": request}
                setattr(self, f"frame_{name}", state)
