"""Draws queued jobs and instances by state over time, one panel for each run."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ebbtide.errors import BadInput
from ebbtide.simulator.world import World

_COLOURS = {"busy": "#0072b2", "idle": "#e69f00", "booting": "#56b4e9", "held": "#cc79a7", "terminating": "#999999"}
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


def check_path(path: str) -> None:
    """Before the run, so that its time is not wasted."""
    if Path(path).suffix[1:].lower() not in ("png", "svg", "pdf"):
        raise BadInput("end the name with .png, .svg or .pdf", source="--plot")
    if not Path(path).parent.is_dir():
        raise BadInput(f"there is no folder {Path(path).parent}; create it", source="--plot")


def plot(worlds: dict[str, World], path: str) -> None:
    end = max(world.now for world in worlds.values())
    unit, length = next(((unit, length) for unit, length in _UNITS if end >= 2 * length), _UNITS[-1])
    figure = Figure(figsize=(max(8, 5.5 * len(worlds)), 4.8), layout="constrained")
    panels = figure.subplots(2, len(worlds), sharex=True, sharey="row", squeeze=False, height_ratios=(1, 2))
    for (name, world), queue, instances in zip(worlds.items(), *panels, strict=True):
        times = [sample.at / length for sample in world.samples] + [world.now / length]
        gauges = [sample.gauges for sample in (*world.samples, world.samples[-1])]
        queue.fill_between(times, [each["queued"] for each in gauges], step="post", color="#d55e00", linewidth=0.5)
        queue.set_title(name, parse_math=False)
        layers = [[each[state] for each in gauges] for state in _COLOURS]
        instances.stackplot(times, layers, labels=_COLOURS, colors=list(_COLOURS.values()), step="post", linewidth=0)
        instances.set_xlabel(unit)
    for panel, label in zip(panels[:, 0], ("queued jobs", "instances"), strict=True):
        panel.set_ylabel(label)
        panel.set_ylim(bottom=0)
        panel.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    figure.legend(
        *panels[1][0].get_legend_handles_labels(), loc="outside lower center", ncols=len(_COLOURS), frameon=False
    )
    try:
        figure.savefig(path, dpi=100)
    except OSError as error:
        raise BadInput(f"cannot write {path} ({error.strerror}); choose another file", source="--plot") from None
