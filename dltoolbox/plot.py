"""Loss curves. Matplotlib is imported only when something is drawn."""

from typing import Any

from .training import History


def plot_history(history: History, figure: Any = None) -> Any:
    """Draw the loss per epoch, and any error rate, on `figure` or a new one, and return it."""
    from matplotlib.figure import Figure

    figure = figure or Figure(figsize=(8, 3.2), layout="constrained")
    figure.clear()
    curves = {"training": history.train, "validation": history.val}
    panels = {"loss": "e"} | ({"error rate": "e_frac"} if any(c.e_frac for c in curves.values()) else {})
    for ax, (label, field) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items()):
        for name, curve in curves.items():
            if values := getattr(curve, field):
                ax.plot(range(1, len(values) + 1), values, marker=".", label=name)
        if ax.lines:
            ax.set(xlabel="epoch", ylabel=label)
            ax.legend()
        else:
            ax.plot(history.L)
            ax.set(xlabel="mini-batch", ylabel=label)
        ax.xaxis.get_major_locator().set_params(integer=True)
    return figure


def show_history(history: History) -> None:
    """Redraw the window of ``opts.plot``. Without a display it stays pyplot's current figure."""
    from matplotlib import pyplot

    figure = plot_history(history, pyplot.figure("dltoolbox", figsize=(8, 3.2), layout="constrained"))
    if figure.canvas.required_interactive_framework:
        pyplot.pause(0.001)
