"""Sound files and EDF recordings."""

import io
import warnings

import edfio
import numpy as np
import soundfile

from phasewatch.files.channels import Channel, choose
from phasewatch.files.errors import check_size
from phasewatch.files.options import FileOptions
from phasewatch.files.signal import Signal

BITS = {"PCM_S8": 8, "PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
BLOCK = 1 << 20
CUT_SHORT = "The file is shorter than its header says; the part that is there was read."

# What edfio warns of becomes a note. `catch_warnings` is not safe among a server's threads.
warnings.filterwarnings("ignore", category=UserWarning, module=r"edfio\b")


def read_sound(data: bytes, options: FileOptions, limit: int) -> Signal:
    """One channel of a WAV or FLAC file. Integer samples keep their stored values."""
    with soundfile.SoundFile(io.BytesIO(data)) as sound:
        check_size(sound.frames, limit)
        sides = [("left",), ("right",)] if sound.channels == 2 else [()] * sound.channels
        channels = [Channel(f"channel {i}", aliases=side) for i, side in enumerate(sides, 1)]
        choice = choose(channels, options.column)
        blocks = [np.empty(0)]
        while len(block := sound.read(BLOCK // sound.channels, always_2d=True)):
            blocks.append(block[:, choice.position].copy())
        values = np.concatenate(blocks) * 2.0 ** (BITS.get(sound.subtype, 1) - 1)
        # A writer that streams leaves the size at its largest value.
        promised = int.from_bytes(data[4:8], "little") if data.startswith(b"RIFF") else 0
        notes = [CUT_SHORT] if len(data) < promised < 0x7FFF0000 else []
        return Signal(values, float(sound.samplerate), choice.label, choice.labels, notes)


def read_edf(data: bytes, options: FileOptions, limit: int) -> Signal:
    """One signal of an EDF or BDF file, in physical units."""
    recording = (edfio.read_bdf if data[0] == 0xFF else edfio.read_edf)(
        data, header_encoding="latin-1"
    )
    choice = choose([Channel(signal.label) for signal in recording.signals], options.column)
    signal = recording.signals[choice.position]
    check_size(signal.digital.size, limit)
    notes = []
    if recording.num_data_records < int(data[236:244]):
        notes.append(CUT_SHORT)
    if signal.digital_min == signal.digital_max or signal.physical_min == signal.physical_max:
        notes.append("The signal has no calibration; its values are the stored counts.")
    if recording.reserved.endswith("+D") and not recording.is_continuous:
        notes.append("The recording has interruptions; the gaps were not filled.")
    return Signal(signal.data, signal.sampling_frequency, choice.label, choice.labels, notes)
