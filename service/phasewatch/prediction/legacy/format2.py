"""Updates the sections that release 0.2.0 saved, where relearning them would lose more.

The types below describe those sections, so they never change.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from phasewatch.forecasting import archive, stream
from phasewatch.kernels.cache import compiled
from phasewatch.kernels.compiling import Floats, Vector, record_at
from phasewatch.prediction import engine, history, members
from phasewatch.prediction.members import Layout, Part
from phasewatch.prediction.models import analogue, echo
from phasewatch.prediction.models.grbf import network, nodes
from phasewatch.sections import Section

_AUTO: dict[str, dict[str, Any]] = {
    "linear": {"lags": 128, "forgetting": 0.9995},
    "linear-fast": {"lags": 24, "forgetting": 0.993},
    "prnn": {"modules": 2, "neurons": 9, "taps": 6, "fir_taps": 14},
    "grbf": {"terms": 128, "dimension": 8, "order": 2},
    "analogue-short": {"reach": 2048, "neighbours": 8, "order": 1, "forgetting": 0.7},
    "analogue-long": {"reach": 2048, "neighbours": 8, "order": 0, "forgetting": 0.95},
    "analogue-near": {"reach": 256, "neighbours": 3, "order": 0, "forgetting": 0.95},
    "analogue-alone": {
        "reach": 1024,
        "neighbours": 4,
        "order": 1,
        "forgetting": 0.5,
        "alone": True,
    },
    "echo": {},
    "last-value": {},
}


def _signal_type(line: int) -> np.dtype[Any]:
    lines = [("values", "<f8", 392), ("standard", "<f4", line), ("residuals", "<f4", line)]
    return np.dtype([("head", "<u8", 4), *lines, ("blocks", "<f8", (64, 6)), ("tail", "<u8", 35)])


_SIGNALS = {1: _signal_type(4288), 2: _signal_type(2240)}
_ECHO = np.dtype([("correlations", "<f4", 2048), ("errors", "<f4", 2184), ("tail", "<u8", 4)])
_NETWORK = np.dtype(
    [
        ("sharpness", "<f8", (29, 8)),
        ("offsets", "<f8", (29, 8)),
        ("variances", "<f8", 6),
        ("level", "<f8"),
        ("scale", "<f8"),
        ("drivers", "<i8"),
        ("terms", "<i8", 128),
        ("size", "<i8"),
        ("families", "<i8"),
        ("errors", "<f4", 2048),
        ("tail", "<u8", 10),
    ]
)
_FORECASTER = np.dtype(
    [
        ("head", "u1", 5208),
        ("values", "<f4", 8192),
        ("residuals", "<f4", 4096),
        ("means", "<f4", 4096),
        ("peaks", "<f4", 4096),
        ("places", "u1", 4096),
        ("anchor", "<f8"),
        ("count", "<i8"),
    ]
)


@cache
def layout() -> Layout:
    """That of `auto` with the larger members of releases 0.1.0 and 0.2.0.

    A predictor that has them keeps them, since each has learnt to make up for the others' errors.
    """
    return Layout({name: members.AUTO[name]._replace(settings=own) for name, own in _AUTO.items()})


def convert(saved: dict[str, Section], parts: Layout, channels: int) -> dict[str, Section]:
    """Sections for this layout. Raises ValueError if they are damaged."""
    new = dict(saved)
    with np.errstate(all="ignore"):
        if "signal" in saved and (kind := _SIGNALS.get(saved["signal"].version)):
            new["signal"] = Section(3, _signals(np.frombuffer(saved["signal"].data, kind)))
            blank = Section(1, bytes(channels * parts.adjustment.record.itemsize))
            new.setdefault(parts.adjustment.section, blank)  # which 0.2.0 did not have
        if "forecaster" in saved and saved["forecaster"].version == 1:
            states = np.frombuffer(saved["forecaster"].data, _FORECASTER)
            new["forecaster"] = Section(2, _forecasters(states))
        for part in parts.members.values():
            longer = part.section.replace("reach=2048", "reach=4096")
            version, data = saved.get(part.section) or saved.get(longer, Section(0, b""))
            if (version, part.version) == (1, 2) and part.record in _CARRIERS:
                rows = np.zeros((channels, part.words.stop - part.words.start))
                for own, row in zip(np.frombuffer(data).reshape(channels, -1), rows, strict=True):
                    _CARRIERS[part.record](own, part, row)
                new[part.section] = Section(2, rows.tobytes())
    return new


def _briefs(values: Vector) -> Vector:
    return (values.astype(np.float32).view(np.uint32) + 0x8000 >> 16).astype(np.uint16)


def _signals(old: Vector) -> bytes:
    new = np.zeros(len(old), engine.Signal)
    words, past = new.view(np.uint64).reshape(len(old), -1), new["history"]
    words[:, :4], words[:, -old["tail"].shape[1] :] = old["head"], old["tail"]
    line = past["standard"].shape[1]
    past["values"], past["standard"] = old["values"], old["standard"][:, :line]
    past["residuals"], past["steps"] = _briefs(old["residuals"][:, :line]), old["blocks"][..., 5]
    for own, blocks in zip(past, old["blocks"], strict=True):
        latest = (own["observed"] - 1) // history.BLOCK - np.arange(history.BLOCKS)
        kept = np.ascontiguousarray(blocks[latest % len(blocks), :5])
        own["blocks"][latest % history.BLOCKS] = kept.view(history.Block)[:, 0]
    return new.tobytes()


def _forecasters(old: Vector) -> bytes:
    new = np.zeros(len(old), stream.Channel)
    new.view(np.uint8).reshape(len(old), -1)[:, : old["head"].shape[1]] = old["head"]
    for past, own in zip(new["archive"], old, strict=True):
        past["anchor"], past["count"] = own["anchor"], own["count"]
        count = int(np.clip(own["count"], 0, 2**62))
        blocks = np.arange(max(count // 16 - 4096, 0), count // 16)
        means, peaks = (own[name][blocks % 4096].astype(float) for name in ("means", "peaks"))
        sizes = np.abs(np.nan_to_num(peaks))
        spiked = sizes > 2.5 * np.minimum(np.roll(sizes, 1), np.roll(sizes, -1))
        peaks = np.where(spiked, peaks * 16 / 15, peaks)
        _fill(past["means"], count // 16, means - spiked * peaks / 16)
        order = np.argsort(sizes)  # so that each span's largest is written last
        places = blocks % 4 * 16 + own["places"][blocks % 4096] % 16 + archive.SPIKED * spiked
        spans = blocks[order] // 4 % archive.SPANS
        past["peaks"][spans], past["places"][spans] = _briefs(peaks[order]), places[order]
        for name in ("values", "residuals"):
            held = np.arange(max(count - len(own[name]), 0), count)
            _fill(past[name], count, own[name][held % len(own[name])].astype(float))
    return new.tobytes()


@compiled(error_model="numpy")
def _fill(ring: archive.Ring, count: int, latest: Floats) -> None:
    for i in range(latest.size):
        archive.put(ring, count - latest.size + i, latest[i])


def _analogue(own: Floats, part: Part, new: Floats) -> None:
    distances = part.array(new, "distances")
    distances[:] = _briefs(own[16:].view(np.float32)[: distances.size])


def _echo(own: Floats, part: Part, new: Floats) -> None:
    old, state = record_at(own, _ECHO), record_at(new, part.record)
    scaled = np.rint(old["correlations"] * echo.CORRELATION_SCALE)
    state["correlations"] = scaled.clip(-(2**15), 2**15 - 1)
    state["errors"][: old["errors"].size] = np.rint(old["errors"] * echo.ERROR_SCALE)
    new.view(np.uint64)[: part.record.itemsize // 8][-4:] = old["tail"]


def _grbf(own: Floats, part: Part, new: Floats) -> None:
    """Its nodes are rounded, so it selects among them again at the next sample."""
    old, state, fit = record_at(own, _NETWORK), record_at(new, part.record), part.array(new, "fit")
    new.view(np.uint64)[: part.record.itemsize // 8][-10:] = old["tail"]
    net, frame, scale = state["network"], state["network"]["nodes"], old["scale"]
    for name in ("level", "scale", "drivers"):
        frame[name] = old[name]
    net["terms"][:128], net["size"], net["families"] = old["terms"], old["size"], old["families"]
    octaves = (np.rint(np.log2(np.abs(old["errors"]))) + 64).clip(1, 128) % 128
    net["errors"], state["due"] = octaves * np.sign(old["errors"]), 0.0

    joint = (np.arange(nodes.FAMILIES) % 3 != 1) & bool(old["drivers"])
    classical = ~joint & ((np.arange(nodes.FAMILIES) < 12) | (part.settings["order"] == 0))
    classical[24:26] = ~joint[24:26]
    stretch, centres = np.where(joint, 1.0, scale)[:, None], part.array(new, "centres")
    arrays = own[-(-_NETWORK.itemsize // 64) * 8 :]
    moved = arrays[: centres.size].reshape(nodes.FAMILIES, -1) - old["level"] * classical[:, None]
    centres[:], fit[:] = (moved * stretch).ravel(), arrays[centres.size :].view("<f4")
    frame["sharpness"] = np.nan_to_num(old["sharpness"] / stretch**2)
    frame["offsets"], frame["variances"] = old["offsets"] * scale, old["variances"] * scale**2


_CARRIERS: dict[Any, Callable[[Floats, Part, Floats], None]] = {
    analogue.State.dtype: _analogue,
    echo.State.dtype: _echo,
    network.State.dtype: _grbf,
}
