"""Chen, Mandic, Gautama and Van Hulle, "On nonlinear modular neural filters", figures 3 to 6."""

import numpy as np
from matplotlib.figure import Figure

from benchmarks.publishing import publish
from benchmarks.signals import ar, henon
from phasewatch import Predictor, analyze
from phasewatch.kernels.compiling import record_at
from phasewatch.prediction.models.prnn.paper import RANGE

LENGTH = 2000
JUDGED = slice(1000, None)


def network(**options):
    def predict(values):
        return np.roll(Predictor("prnn", **options).run(values).next, 1)

    return predict


def module(index):
    """The estimates of one module of three, each beside the sample that it estimates."""

    def predict(values):
        predictor = Predictor("prnn", form="paper", modules=3, fir_taps=0)
        ensemble = predictor._ensemble
        part = ensemble.layout.members["prnn"]
        state = record_at(ensemble.memory[0, part.words], part.record)
        scaling = state["scaling"]
        outputs, estimates = state["pipeline"]["outputs"], []
        for value in values.tolist():
            predictor.update(value)
            estimates.append(
                scaling["level"] + RANGE * scaling["spread"] * (outputs[index, 0] - 0.5)
            )
        return np.roll(estimates, 1 - index) / ensemble.channels["signal"]["unit"][0]

    return predict


def measure(generate, predict, trials):
    """Each trial's gain, and the mean DVV scatter diagram of the output."""
    gains, curves = [], []
    for trial in range(trials):
        values = generate(LENGTH + 2, seed=trial)
        values, output = values[:LENGTH][JUDGED], predict(values)[:LENGTH][JUDGED]
        with np.errstate(divide="ignore"):  # the signal itself has no error
            gains.append(10 * np.log10(values.var() / np.mean((values - output) ** 2)))
        curve = analyze(output, dimension=2, surrogates=19, seed=trial).curve
        curves.append([curve.variance, curve.surrogate_mean, curve.surrogate_std])
    curves = np.ma.masked_invalid(curves)
    defined = curves.count(axis=0).min(axis=0) > trials / 2
    return np.array(gains), curves.mean(axis=0).filled(np.nan)[:, defined]


def off_bisector(diagram):
    return np.sqrt(np.mean((diagram[0] - diagram[1]) ** 2))


def experiment(cases, trials):
    """A figure, and each case's cells of the table."""
    figure = Figure(figsize=(9, 5.8), layout="constrained")
    grid = figure.subplots(2, len(cases), sharex=True, sharey=True)
    cells = {label: [] for label in ("the signal itself", *cases)}
    for panels, (name, generate) in zip(grid, (("AR(4)", ar), ("Hénon", henon)), strict=True):
        _, original = measure(generate, lambda values: values, trials)
        cells["the signal itself"] += ["", f"{off_bisector(original):.3f}"]
        for panel, (label, predict) in zip(panels, cases.items(), strict=True):
            gains, diagram = measure(generate, predict, trials)
            error = gains.std() / np.sqrt(trials)
            cells[label] += [f"{gains.mean():.2f} ± {error:.2f}", f"{off_bisector(diagram):.3f}"]
            panel.axline((0, 0), slope=1, color="0.75", linewidth=1, label="bisector")
            panel.errorbar(*diagram, color="C0", linewidth=1.2, elinewidth=0.6, label="output")
            panel.plot(*original[:2], ":", color="black", label="signal", zorder=3)
            panel.set_title(f"{name}, {label}: {gains.mean():.1f} dB", fontsize=10)
            panel.set(xlim=(0, 1.1), ylim=(0, 1.1))
    grid[0, 0].legend(frameon=False, loc="lower right")
    figure.supxlabel("target variance", fontsize=10)
    figure.supylabel("target variance of the surrogates", fontsize=10)
    return figure, cells


def reproduce(trials):
    sizes = {f"M = {m}": network(form="paper", modules=m, fir_taps=0) for m in (1, 3, 5)}
    modules = {f"module {index + 1}": module(index) for index in (2, 1, 0)}
    stages = {
        "no FIR": network(form="paper", fir_taps=0),
        "8-tap FIR": network(form="paper"),
        "joint form": network(),
    }
    figures, cells = {}, {}
    for name, cases in {"prnn-sizes": sizes, "prnn-modules": modules, "prnn-fir": stages}.items():
        figures[name], own = experiment(cases, trials)
        cells |= own
    del cells["module 1"], cells["no FIR"]  # which are M = 3 and M = 5 again
    headings = (f"{s}: {m}" for s in ("AR(4)", "Hénon") for m in ("gain, dB", "gap"))
    publish("paper: prnn", ("Output of", *headings), ((k, *own) for k, own in cells.items()))
    return figures
