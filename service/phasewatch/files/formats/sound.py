"""WAV and FLAC files, through soundfile. Integer samples keep their stored values."""

import io
import re
from collections.abc import Iterator

import numpy as np
import soundfile

from phasewatch.files.channels import Channel, choose
from phasewatch.files.errors import check_size
from phasewatch.files.options import Request
from phasewatch.files.recording import Block
from phasewatch.files.source import File
from phasewatch.files.timing import Timing

BITS = {"PCM_S8": 8, "PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
BLOCK = 1 << 20
STREAMED = 0x7FFF0000  # a writer that cannot go back leaves a size of at least this
CUT_SHORT = "The file is shorter than its header says; the part that is there was read."
STALE = "The header counts fewer samples than the file holds; all of them were read."


class _Stream(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Or soundfile would seek after each read, which fails in a FLAC of unknown length."""
        return False


def read(file: File, request: Request) -> Iterator[Block]:
    data, notes = _mended(file.read())
    with _Stream(io.BytesIO(data)) as sound:
        sides = [("left",), ("right",)] if sound.channels == 2 else [()] * sound.channels
        channels = [Channel(f"channel {i}", aliases=side) for i, side in enumerate(sides, 1)]
        choice = choose(channels, request)
        blocks, count = [np.empty((0, len(choice.positions)))], 0
        while len(block := sound.read(BLOCK // sound.channels, always_2d=True)):
            blocks.append(block[:, choice.positions] * 2.0 ** (BITS.get(sound.subtype, 1) - 1))
            check_size(count := count + blocks[-1].size, request.limit)
        timing = Timing(float(sound.samplerate))
    yield Block(choice, list(np.concatenate(blocks).T), timing, notes)


def _mended(data: bytes) -> tuple[bytes, list[str]]:
    """A recorder that is not stopped in order leaves an old size, or none, above the samples."""
    place = 12
    while data.startswith(b"RIFF") and place + 8 <= len(data):
        size = int.from_bytes(data[place + 4 : place + 8], "little")
        end = place + 8 + size
        if data[place : place + 4] != b"data":
            place = end + size % 2
        elif end > len(data):
            return data, [CUT_SHORT] if size < STREAMED else []
        elif _is_trailer(data[end:]) or _is_trailer(data[end + size % 2 :]):
            break
        else:
            rest = min(len(data) - place - 8, 2**32 - 1).to_bytes(4, "little")
            return data[: place + 4] + rest + data[place + 8 :], [STALE]
    return data, []


def _is_trailer(rest: bytes) -> bool:
    """Whether what follows the samples is padding, a tag or another chunk."""
    chunk = re.match(rb"[\w ]{4}", rest) and int.from_bytes(rest[4:8], "little") <= len(rest)
    return bool(chunk) or rest.startswith((b"ID3", b"TAG", b"LIST")) or not rest.strip(b"\0")
