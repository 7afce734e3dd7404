"""Draw docs/benchmarks.svg from the training ratios in the tables of docs/benchmarks.md."""

import re
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

PAGE = Path(__file__).parents[2] / "docs" / "benchmarks.md"
COLOURS = {"Tall tables": "#0072b2", "Training on every row": "#009e73", "Other shapes": "#e69f00"}


def ratios_under(heading: str) -> dict[str, float]:
    """Of each row of the section's first table, the first cell and the first ratio."""
    section = PAGE.read_text().split(f"\n## {heading}\n")[1]
    table = re.search(r"(^\|.*\n)+", section, re.MULTILINE)
    rows = re.findall(r"^\| (.+?) \|.*?([\d.]+)\N{MULTIPLICATION SIGN}", table[0], re.MULTILINE)
    return {name.replace("`", ""): float(ratio) for name, ratio in rows}


def main() -> None:
    with matplotlib.style.context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}):
        figure = Figure((7, 5.5), layout="constrained")
        axes = figure.add_subplot(xscale="log", xlim=(0.65, 60))
        for heading, colour in COLOURS.items():
            ratios = ratios_under(heading)
            lengths = [ratio - 1 for ratio in ratios.values()]
            bars = axes.barh([*ratios], lengths, left=1, color=colour, label=heading)
            axes.bar_label(bars, [f"{ratio:g}" for ratio in ratios.values()], padding=3)
        axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50], map(str, ticks))
        axes.set_xlabel("the fastest peer's training time over that of ootrain train")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.invert_yaxis()
        axes.legend(loc="lower right", frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
