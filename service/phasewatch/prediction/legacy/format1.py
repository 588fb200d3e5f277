"""Reads format 1, of release 0.1.0, as sections.

It was a header, the options as JSON, one channel's memory as float64 slots, and a CRC-32. The
offsets below describe those files, so they never change. What takes longest to learn is carried
over as version 1 of its section. The rest is learnt again from the section "samples".
"""

import json
import struct
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from phasewatch.kernels.arithmetic import padded
from phasewatch.kernels.compiling import Floats, record_at
from phasewatch.prediction.ensemble import layout_of
from phasewatch.prediction.legacy import format2
from phasewatch.prediction.members import Part
from phasewatch.prediction.options import ModelOptions
from phasewatch.sections import Section

_OPTIONS: TypeAdapter[ModelOptions] = TypeAdapter(ModelOptions)
_ENGINE = np.dtype(
    [
        ("count", "<i8"),
        ("restarts", "<f8", 12),
        ("last_and_next", "<f8", 2),
        ("unit", "<f8"),
        ("mixed", "<f8"),
        ("predictions", "<f8", 12),
        ("values", "<f8", 4288),
        ("residuals", "<f8", 4288),
        ("blocks", "<f8", 384),
        ("clock", "<i8"),
        ("statistics", "<f8", 7),
        ("level", "<f8"),
        ("spread", "<f8"),
        ("opening", "<f8", 8),
        ("opened", "<i8"),
        ("gate", "<f8", 11),
        ("losses_and_mixer", "<f8", 757),
        ("uncertainty", "<f8", 109),
    ]
)
_AUTO: dict[str, dict[str, Any]] = {
    "linear": {"lags": 128, "forgetting": 0.9995},
    "linear-fast": {"lags": 24, "forgetting": 0.993},
    "prnn": {"modules": 2, "neurons": 9, "taps": 6, "fir_taps": 14},
    "grbf": {"terms": 128},
    "analogue-short": {"reach": 4096},
    "analogue-long": {"reach": 4096},
    "analogue-near": {"reach": 256},
    "analogue-alone": {"reach": 1024},
    "echo": {},
    "last-value": {},
}
_GRBF_RECORD = 45_136


def convert(data: bytes) -> dict[str, Section]:
    """Raises ValueError if the bytes are damaged."""
    if zlib.crc32(memoryview(data)[:-4]) != int.from_bytes(data[-4:], "little"):
        raise ValueError("its checksum does not match")
    start = 16 + struct.unpack_from("<I", data, 12)[0]
    options = _OPTIONS.validate_json(data[16:start])
    given = options.model_dump()
    members = _AUTO if options.kind == "auto" else {options.kind: given}
    sizes = [_size(name, settings) for name, settings in members.items()]
    ends = np.cumsum([padded(_ENGINE.itemsize // 8), *sizes])
    if len(data) - 4 - start != 8 * ends[-1]:
        raise ValueError("its size does not match its options")
    memory = np.frombuffer(data[start:-4])
    old = record_at(memory, _ENGINE)
    if not np.isfinite(memory).all() or not 0 <= old["opened"] <= 8 or old["clock"] < 0:
        raise ValueError("its numbers are not finite, or out of range")

    heading = {"options": given, "count": int(old["count"]), "members": list(members)}
    mix = np.concatenate([old["restarts"], old["predictions"], old["losses_and_mixer"]])
    saved = {
        "heading": Section(1, json.dumps(heading).encode()),
        "samples": Section(1, np.append(old["unit"], _samples(old)).tobytes()),
        "mix": Section(1, mix.tobytes()),
        "uncertainty": Section(1, old["uncertainty"].tobytes()),
    }
    parts = (format2.layout() if options.kind == "auto" else layout_of(options)).members
    for (name, settings), own in zip(members.items(), np.split(memory, ends)[1:], strict=False):
        carry, part = _CARRIERS.get(_model(name, settings)), parts.get(name)
        if name == "echo" and old["clock"]:
            saved["member echo"] = Section(1, _echo(own, old))
        elif carry and part and part.version == 1 and old["clock"] and _is_alike(part, settings):
            new = np.zeros(part.words.stop - part.words.start)
            with np.errstate(over="ignore"):
                carry(own, old, part, new)
            saved[part.section] = Section(1, new.tobytes())
    return saved


def _model(name: str, settings: Mapping[str, Any]) -> str:
    return "paper" if settings.get("form") == "paper" else name.split("-")[0]


def _is_alike(part: Part, settings: Mapping[str, Any]) -> bool:
    return all(settings.get(name) == value for name, value in part.settings.items())


def _size(name: str, settings: Mapping[str, Any]) -> int:
    """The slots of a member: its record and its matrices."""

    def fit(n: int) -> int:
        return 10 * n + n * (n + 8) // 2

    match _model(name, settings):
        case "linear":
            return 8 + fit(padded(settings["lags"]))
        case "prnn" | "paper" as form:
            neurons = settings["neurons"]
            row = int(padded(neurons * (settings["taps"] + 1 + neurons)))
            n = int(padded(1 + settings["fir_taps"] + neurons)) + row
            weights = 264 + row if form == "paper" else 184 + n + fit(n)
            return int(weights + (settings["modules"] + 1) * neurons * row)
        case "grbf":
            return _GRBF_RECORD + 2 * fit(padded(settings["terms"]))
        case "analogue":
            return int(32 + settings["reach"])
    return 4240 if name == "echo" else 0


def _samples(old: Any) -> Floats:
    if old["opened"] < 8:
        return np.asarray(old["opening"][: old["opened"]] / (old["unit"] or 1.0))
    values, residuals = (old[line][127 - old["clock"] % 128 :] for line in ("values", "residuals"))
    count = int(old["clock"]) + 8
    size = min(count, 4159)
    # A value that moved with no error was imputed, and is missing, unless most had no error.
    imputed = (residuals[:size] == 0) & (values[:size] != values[1 : size + 1])
    imputed[max(0, count - 16) :] = False  # nothing was predicted at the start
    with np.errstate(over="ignore"):
        held = np.nan_to_num(values[:size] / old["unit"])
    return np.where(imputed & (imputed.mean() < 0.5), np.nan, held)[::-1]


def _linear(own: Floats, old: Any, part: Part, new: Floats) -> None:
    state, fit = record_at(new, part.record), part.array(new, "fit")
    state["age"], state["prediction"] = own[:1].view("<i8")[0], own[1]
    state["scale"] = 1 / old["spread"]
    fit[:] = own[8:]
    n = padded(part.settings["lags"])
    fit[2 * n : 3 * n] = own[8:][2 * n : 3 * n] / old["spread"]  # the orthogonal inputs


def _pipeline(own: Floats, old: Any, part: Part, new: Floats, start: int) -> Any:
    state = record_at(new, part.record)
    state["pipeline"]["outputs"] = own[40:136].reshape(8, 12)
    state["scaling"]["level"], state["scaling"]["spread"] = old["level"], old["spread"]
    for name in ("weights", "fit", "sensitivities"):
        if name in part.arrays:
            array = part.array(new, name)
            array[:], start = own[start : start + array.size], start + array.size
    return state


def _prnn(own: Floats, old: Any, part: Part, new: Floats) -> None:
    state = _pipeline(own, old, part, new, 184)
    state["prediction"], state["error"] = own[177:179]
    state["age"] = state["linearised"] = own[176] > 0


def _paper(own: Floats, old: Any, part: Part, new: Floats) -> None:
    state = _pipeline(own, old, part, new, 264)
    state["fir_inputs"], state["fir_weights"] = own[176:216], own[216:256]
    state["fir_output"], state["age"] = own[256], own[257:258].view("<i8")[0]


def _echo(own: Floats, old: Any) -> bytes:
    return b"".join(
        part.tobytes() for part in (own[:4232].astype("<f4"), own[4232:4235], old["clock"])
    )


_CARRIERS = {"linear": _linear, "prnn": _prnn, "paper": _paper}
