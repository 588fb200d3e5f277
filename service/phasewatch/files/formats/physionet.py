"""PhysioNet's WFDB records, through wfdb, in physical units."""

from collections.abc import Iterator

import wfdb

from phasewatch.files.block import Block
from phasewatch.files.channels import Channel, choose
from phasewatch.files.errors import check_size
from phasewatch.files.options import Request
from phasewatch.files.series import check_together, starting
from phasewatch.files.source import File


def read(file: File, request: Request) -> Iterator[Block]:
    name = str(file.path.with_suffix(""))
    header = wfdb.rdheader(name, rd_segments=True)
    layout = next(filter(None, header.segments)) if hasattr(header, "segments") else header
    described = zip(layout.sig_name or (), layout.units or (), strict=True)
    choice = choose([Channel(label or "", unit=unit) for label, unit in described], request)
    each = [layout.samps_per_frame[position] or 1 for position in choice.positions]
    check_together(choice, each)
    check_size((header.sig_len or 0) * sum(each), request.limit)
    record = wfdb.rdrecord(name, channels=choice.positions, smooth_frames=False)
    yield Block(
        choice, record.e_p_signal, starting(header.base_datetime, float(header.fs * each[0]))
    )
