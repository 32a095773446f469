"""Draws runs over time. The style sheet colours the chart, so that it follows the theme."""

import threading
from datetime import tzinfo
from functools import lru_cache
from io import StringIO
from xml.etree.ElementTree import SubElement, fromstring, tostring

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from duetime.console.health import Bar
from duetime.model.times import HOUR, to_datetime

SIZE_INCHES = (4.6, 1.6)
BAR_SHARE = 0.78
MAX_TIME_LABELS = 5

_drawing = threading.Lock()  # Matplotlib's settings are global.


@lru_cache(maxsize=32)
def runs_chart(name: str, bars: tuple[Bar, ...], bar_ms: int, zone: tzinfo) -> Markup:
    def label(bar: Bar, clock: bool) -> str:
        at = to_datetime(bar.start).astimezone(zone)
        return " ".join([f"{at:%a} {at.day}"] * (bar_ms > HOUR) + [f"{at:%H:%M}"] * (clock or bar_ms <= HOUR))

    top = max(2, *(bar.on_time + bar.other for bar in bars)) * 1.08
    layers: dict[str, list[tuple[float, float]]] = {
        "column": [(0.0, top) for _ in bars],
        "on-time": [(0.0, bar.on_time) for bar in bars],
        "other": [(bar.on_time, bar.on_time + bar.other) for bar in bars],
    }
    step = -(-len(bars) // MAX_TIME_LABELS)
    step += -step % (4 if bar_ms > HOUR else 1 if bar_ms == HOUR else 3 if bar_ms > HOUR // 10 else 5)
    ticks = [n for n, bar in enumerate(bars[:-1]) if bar.start // bar_ms % step == 0]
    text = StringIO()
    with _drawing, mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": name, "font.size": 10.5}):
        figure = Figure(SIZE_INCHES, frameon=False)
        axes = figure.add_axes((0.1, 0.17, 0.89, 0.81), frameon=False, xlim=(0, len(bars)), ylim=(0, top))
        for layer, spans in layers.items():
            width = 1 if layer == "column" else BAR_SHARE
            boxes = [[(x, a), (x + width, a), (x + width, b), (x, b)] for x, (a, b) in enumerate(spans) if b > a]
            axes.add_collection(PolyCollection(boxes, gid=layer, clip_on=False, zorder=2 + (layer == "column")), False)
        axes.set_xticks(ticks, [label(bars[n], clock=False) for n in ticks])
        axes.yaxis.set(major_locator=MaxNLocator(3, integer=True), major_formatter=EngFormatter(sep=""))
        axes.tick_params(length=0, pad=5)
        axes.grid(axis="y", gid="grid")
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    tips = [f"{label(bar, clock=True)}: {bar.on_time:,} on time, {bar.other:,} late or failed" for bar in bars]
    return _for_the_page(text.getvalue(), f"Runs of precision {name} over time", {*layers, "grid"}, tips)


def _for_the_page(svg: str, description: str, classes: set[str], tips: list[str]) -> Markup:
    """The content policy allows no inline style, and ids would clash between charts."""
    root = fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib.pop("clip-path", None)
        if "text-anchor: " in (style := element.attrib.pop("style", "")):
            element.set("text-anchor", style.partition("text-anchor: ")[2].partition(";")[0])
        if (name := element.attrib.pop("id", "")) in classes:
            element.set("class", name)
    for definitions in root.findall("defs"):
        root.remove(definitions)
    for column, tip in zip(root.iterfind(".//g[@class='column']/path"), tips, strict=True):
        SubElement(column, "title").text = tip
    root.attrib = {"viewBox": root.attrib["viewBox"], "class": "chart", "role": "img", "aria-label": description}
    return Markup(tostring(root, encoding="unicode"))
