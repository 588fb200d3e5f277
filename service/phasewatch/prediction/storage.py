"""The saved form of a predictor: named sections, each with a version of its own.

A section of this release's version is kept. A member that has changed, or is new, learns from the
latest samples instead, so no release needs the models of an older one.
"""

from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, TypeAdapter

from phasewatch import sections
from phasewatch.kernels.compiling import Floats, record_at
from phasewatch.prediction import engine, mixing
from phasewatch.prediction.companions import lines
from phasewatch.prediction.ensemble import Ensemble, Jumps, layout_of
from phasewatch.prediction.gate import LONGEST_GAP
from phasewatch.prediction.legacy import format1, format2
from phasewatch.prediction.members import Layout, Part
from phasewatch.prediction.options import ModelOptions
from phasewatch.sections import Section
from phasewatch.signals.names import MAX_COLUMNS, Columns

FORMAT = 2
LARGEST = MAX_COLUMNS << 20
"""No saved predictor has more bytes than this."""

OPTIONS: TypeAdapter[ModelOptions] = TypeAdapter(ModelOptions)

MAGIC = b"PWPREDIC"


class Heading(BaseModel):
    """The first section, as JSON."""

    model_config = ConfigDict(extra="forbid")

    options: ModelOptions
    columns: Columns = Columns()
    count: int = Field(ge=0, le=2**53)
    jumps: Jumps = Jumps()
    time: FiniteFloat | None = None
    members: list[str] = Field(max_length=mixing.MOST_MEMBERS)
    """In the order of the mix's columns."""


def encode(heading: Heading, ensemble: Ensemble, others: Mapping[str, Section]) -> bytes:
    """The bytes that `decode` reads."""
    layout, saved = ensemble.layout, {"heading": Section(1, heading.model_dump_json().encode())}
    for part in layout.parts:
        memory = np.ascontiguousarray(ensemble.memory[:, part.words])
        saved[part.section] = Section(part.version, memory.data)
    panel = ensemble.panel.to_sections() if ensemble.panel else {}
    return sections.pack(MAGIC, FORMAT, {**saved, **panel, **others})


def format_of(data: bytes | memoryview) -> int:
    """Raises ValueError unless this is a predictor in a format that this release reads."""
    found = sections.format_of(MAGIC, data)
    if found is None or len(data) > LARGEST:
        raise ValueError("this is not a saved predictor")
    if not 1 <= found <= FORMAT:
        raise ValueError(f"the predictor was saved in format {found}; this release reads 1 and 2")
    return found


def decode(data: bytes | memoryview) -> tuple[Heading, dict[str, Section]]:
    """Raises ValueError if the bytes are damaged."""
    first = format_of(data) == 1
    saved = format1.convert(bytes(data)) if first else sections.unpack(MAGIC, FORMAT, data)
    if "heading" not in saved:
        raise ValueError("it has no heading")
    heading = Heading.model_validate_json(bytes(saved["heading"].data))
    if not 0 <= heading.jumps.spent <= LONGEST_GAP + 1:
        raise ValueError("its jumps are out of range")
    return heading, format2.convert(saved, _layout(heading, saved), len(heading.columns.watched))


def _layout(heading: Heading, saved: Mapping[str, Section]) -> Layout:
    if heading.options.kind == "auto" and format2.layout().members["prnn"].section in saved:
        return format2.layout()
    return layout_of(heading.options)


def fitting(blank: Ensemble, heading: Heading, saved: Mapping[str, Section]) -> Ensemble:
    """An ensemble that has learnt nothing: this one, if it has a place for what was saved."""
    layout, columns = _layout(heading, saved), heading.columns
    if layout is blank.layout:
        return blank
    return Ensemble(layout, len(columns.watched), len(columns.inputs))


def restore(ensemble: Ensemble, heading: Heading, saved: Mapping[str, Section]) -> bool:
    """Take up every section that is unchanged, and say whether that was all of them.

    Members count in their channel's unit, so one that has relearnt in another keeps its own.
    """
    layout, whole = ensemble.layout, heading.members == list(ensemble.layout.members)
    ours, theirs = ensemble.channels["signal"]["unit"], units(ensemble, saved)
    (alike,) = np.nonzero((ours == theirs) | (ours == 0))
    for part in layout.parts:
        memory = _memory(part, saved, len(ensemble.memory))
        if memory is None:
            whole = False
        elif len(alike) == len(memory):
            ensemble.memory[:, part.words] = memory
        else:
            ensemble.memory[alike, part.words] = memory[alike]
        if part is layout.mix and memory is not None and heading.members != list(layout.members):
            for channel in alike:
                _rearrange(ensemble.channels["mix"][channel], heading.members, [*layout.members])
    _check(ensemble)
    if ensemble.panel:
        whole &= ensemble.panel.restore(saved)
        ensemble.panel.connect(ensemble.channels["drivers"])
    return whole


def _memory(part: Part, saved: Mapping[str, Section], channels: int) -> Floats | None:
    version, data = saved.get(part.section, (None, b""))
    if version != part.version:
        return None
    if len(data) != 8 * channels * (part.words.stop - part.words.start):
        raise ValueError(f"the size of its section {part.section!r} does not match its options")
    return np.frombuffer(data).reshape(channels, -1)


def _check(ensemble: Ensemble) -> None:
    """A member whose numbers are not finite is restarted, but nothing restarts the engine."""
    channels, layout = ensemble.channels, ensemble.layout
    layout.check(ensemble.memory)
    past = channels["signal"]["history"]
    numbers = ensemble.memory[:, layout.mix.words.start : layout.signal.words.stop]
    if not all(np.isfinite(a).all() for a in (numbers, past["standard"])):
        raise ValueError("its history is not finite")
    weights = channels["mix"]["mixer"]["weights"]
    if weights.min() < 0 or weights.max() > 1.001 or channels["signal"]["unit"].min() < 0:
        raise ValueError("the mixing weights or the unit are out of range")


def _rearrange(mix: engine.Mix, before: list[str], after: list[str]) -> None:
    """Move each member's record to its new place. A new one has the lead's, with no weight."""
    new, size = np.array([name not in before for name in after]), len(after)
    order = [before.index(name) if name in before else 0 for name in after]
    errors, mixer = mix["losses"], mix["mixer"]
    shares = [mixer[name] for name in ("stacked", "tracked", "weights")]
    others = mix["restarts"], mix["predictions"], mixer["losses"], mixer["products"].T
    for field in (errors["errors"], errors["earlier"], errors["grace_until"], *others, *shares):
        field[..., :size] = field[..., order]
    mixer["products"][:, :size] = mixer["products"][:, order]
    mix["restarts"][:size][new] = 0
    for share in shares:
        share[:size] = np.where(new, 0.0, share[:size]) + 1e-12
        share[size:] = 0.0
        share /= share.sum()


def units(ensemble: Ensemble, saved: Mapping[str, Section]) -> Floats:
    """The unit that each channel's saved members count in."""
    if "samples" in saved:
        return np.frombuffer(saved["samples"].data, count=1)
    memory = _memory(ensemble.layout.signal, saved, len(ensemble.memory))
    if memory is None:
        return np.zeros(len(ensemble.memory))
    return record_at(memory, engine.Signal)["unit"]


def held_rows(ensemble: Ensemble, saved: Mapping[str, Section], samples: Floats) -> Floats:
    """The latest rows as far as the saved state holds them, given the forecaster's `samples`."""
    if "samples" in saved:
        return np.frombuffer(saved["samples"].data)[1:, None]
    if not (panel := ensemble.panel):
        return samples
    held = panel.columns["lines"][: panel.inputs, lines.VALUES][:, panel.head + 1 :]
    held = held[:, : min(panel.rows, len(samples))]
    inputs = np.full((len(samples), panel.inputs), np.nan)
    inputs[: held.shape[1]] = held.T
    return np.hstack([samples, inputs[::-1]])
