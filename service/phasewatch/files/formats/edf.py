"""EDF and BDF recordings, through edfio, in physical units and in blocks of whole records."""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, BinaryIO

import edfio
import numpy as np

from phasewatch.files.channels import Channel, choose
from phasewatch.files.errors import UnreadableFile
from phasewatch.files.options import Request
from phasewatch.files.recording import Block
from phasewatch.files.series import check_together, starting
from phasewatch.files.source import File
from phasewatch.signals.samples import Floats

BLOCK_BYTES = 2 << 20
# Places in the header (Kemp et al. 1992). Those of signals' fields are multiplied by their number.
FIXED, RECORDS, DURATION, SIGNALS = 256, slice(236, 244), slice(244, 252), slice(252, 256)
LABELS, RANGES, COUNTS = (0, 16), (104, 136), (216, 224)
ONSET = re.compile(rb"[-+][\d.]+")

# What edfio warns of becomes a note. `catch_warnings` is not safe among a server's threads.
warnings.filterwarnings("ignore", category=UserWarning, module=r"edfio\b")


class Header:
    """What it takes to cut the file into smaller ones, each of which edfio reads."""

    def __init__(self, stream: BinaryIO) -> None:
        self.text = bytearray(stream.read(FIXED))
        self.signals = int(self.text[SIGNALS])
        self.text += stream.read(FIXED * max(0, self.signals))
        for numbers in (DURATION, self._span(RANGES)):  # some writers follow their locale
            self.text[numbers] = self.text[numbers].replace(b",", b".")
        self.is_bdf = self.text[0] == 0xFF
        sizes = [int(count) * (3 if self.is_bdf else 2) for count in self._fields(COUNTS)]
        if not sizes or min(sizes) < 0 or not sum(sizes):
            raise UnreadableFile("The EDF header lists no samples.")
        self.record = sum(sizes)
        labels = self._fields(LABELS)
        annotations = [i for i, label in enumerate(labels) if b"DF Annotations" in label]
        interrupted = self.text[195:197] == b"+D" and annotations
        self.onset_place = sum(sizes[: annotations[0]]) if interrupted else None

    def parse(self, records: bytes) -> Any:
        self.text[RECORDS] = b"%-8d" % (len(records) // self.record)
        read = edfio.read_bdf if self.is_bdf else edfio.read_edf
        return read(bytes(self.text) + records, header_encoding="latin-1")

    def onsets(self, records: bytes) -> Floats:
        """The second at which each record of an interrupted recording starts."""
        places = range(self.onset_place or 0, len(records), self.record)
        found = (ONSET.match(records, place) for place in places)
        return np.array([float(onset[0]) if onset else np.nan for onset in found])

    def _span(self, field: tuple[int, int]) -> slice:
        return slice(FIXED + field[0] * self.signals, FIXED + field[1] * self.signals)

    def _fields(self, field: tuple[int, int]) -> list[bytearray]:
        text, width = self.text[self._span(field)], field[1] - field[0]
        return [text[place : place + width] for place in range(0, len(text), width)]


def read(file: File, request: Request) -> Iterator[Block]:
    with file.open() as stream:
        header = Header(stream)
        count, notes = _records(header, stream, file.size)
        stream.seek(len(header.text))
        opening = stream.read(header.record)
        first = header.parse(opening)
        channels = [Channel(s.label, unit=s.physical_dimension) for s in first.signals]
        choice = choose(channels, request)
        signals = [first.signals[position] for position in choice.positions]
        check_together(choice, (signal.samples_per_data_record for signal in signals))
        if any(s.digital_min == s.digital_max or s.physical_min == s.physical_max for s in signals):
            notes.append("A signal has no calibration; its values are the stored counts.")
        rate, each = signals[0].sampling_frequency, signals[0].samples_per_data_record
        timing = starting(_start(first), rate)
        origin, last = timing.start - header.onsets(opening)[0], -np.inf

        stream.seek(len(header.text))
        at_once = max(1, BLOCK_BYTES // header.record)
        for done in range(0, count, at_once):
            records = stream.read(min(at_once, count - done) * header.record)
            if header.onset_place is not None:
                times = (origin + header.onsets(records)[:, None] + np.arange(each) / rate).ravel()
                if not (np.diff(times, prepend=last) > 0).all():
                    raise UnreadableFile("The times of the EDF+D records are damaged or overlap.")
                timing, last = replace(timing, times=times), times[-1]
            parsed = header.parse(records).signals
            columns = [parsed[position].data for position in choice.positions]
            yield Block(choice, columns, timing, notes, count * each)


def _records(header: Header, stream: BinaryIO, size: int) -> tuple[int, list[str]]:
    """How many records to read, where the header and the file's size may disagree."""
    stated, held = int(header.text[RECORDS]), (size - len(header.text)) // header.record
    if held <= 0:
        raise UnreadableFile("The file holds no samples.")
    if stated > held:
        return held, ["The file is shorter than its header says; the part that is there was read."]
    if stated <= 0 or stated == held:
        return held, []
    stream.seek(len(header.text) + stated * header.record)
    if held == stated + 1 or len(set(stream.read(BLOCK_BYTES))) <= 2:
        return stated, ["Ignored the padding after the last record."]
    return held, ["The header counts fewer records than the file holds; all of them were read."]


def _start(recording: Any) -> datetime | None:
    with suppress(ValueError):  # also for a date that was made anonymous
        return datetime.combine(recording.startdate, recording.starttime)
    return None
