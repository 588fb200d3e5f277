"""PhysioNet's WFDB records, through wfdb, in physical units."""

from collections.abc import Iterator

import wfdb

from phasewatch.files.channels import Channel, choose
from phasewatch.files.errors import check_size
from phasewatch.files.options import Request
from phasewatch.files.recording import Block
from phasewatch.files.series import check_together, starting
from phasewatch.files.source import File


def read(file: File, request: Request) -> Iterator[Block]:
    header = layout = wfdb.read_header(file.path)
    if hasattr(header, "segments"):  # the first that is no gap lists the signals
        first = next(segment.name for segment in header.segments if segment.name != "~")
        layout = wfdb.read_header(file.part(f"{first}.hea"))
    choice = choose([Channel(one.name or "", unit=one.units) for one in layout.signals], request)
    each = [layout.signals[position].samples_per_frame or 1 for position in choice.positions]
    check_together(choice, each)
    check_size((header.n_frames or 0) * sum(each), request.limit)
    record = wfdb.read_record(file.path, layout="expanded", channels=choice.positions)
    timing = starting(record.metadata.base_datetime, float(header.fs * each[0]))
    yield Block(choice, record.signals.values, timing)
