"""WAV, FLAC, EDF, MAT, NPY and NPZ."""

import pickle
import zipfile

import edfio
import numpy as np
import pytest
import soundfile
from scipy.io import savemat

from phasewatch.files.errors import SeveralClocks, UnreadableFile
from phasewatch.files.reader import read_blocks, read_signal, read_table
from tests.files.writers import COUNTS, START, TIMES, written

pytestmark = pytest.mark.usefixtures("in_process")


def sound(values=COUNTS, format="WAV", **options):
    return written(soundfile.write, values, 8000, format=format, **options)


def edf():
    exact = {"physical_range": (-32768, 32767)}
    signals = [
        edfio.EdfSignal(COUNTS.astype(float), 100, label="EEG Fpz", **exact),
        edfio.EdfSignal(COUNTS[:40].astype(float), 10, label="Resp", **exact),
    ]
    return written(edfio.Edf(signals, annotations=[edfio.EdfAnnotation(0, None, "on")]).write)


def bdf():
    full = (-(2**23), 2**23 - 1)
    signal = edfio.BdfSignal(COUNTS.astype(float), 100, physical_range=full, digital_range=full)
    return written(edfio.Bdf([signal]).write)


FILES = {
    "wav": (sound(), None, 8000),
    "flac": (sound(format="FLAC"), None, 8000),
    "float wav": (sound(COUNTS.astype(float), subtype="FLOAT"), None, 8000),
    "stereo": (sound(np.column_stack([-COUNTS, COUNTS])), "right", 8000),
    "edf": (edf(), "eeg fpz", 100),
    "bdf": (bdf(), None, 100),
    "npy": (written(np.save, COUNTS), None, None),
    "big-endian row": (written(np.save, COUNTS[None].astype(">f4")), None, None),
    "time and signal": (written(np.save, np.column_stack([TIMES, COUNTS])), None, None),
    "channels in rows": (written(np.save, np.vstack([-COUNTS, COUNTS])), "2", None),
    "records": (written(np.save, np.rec.fromarrays([TIMES, COUNTS], names="time_s,v")), None, 200),
    "npz": (written(np.savez_compressed, ecg=COUNTS, fs=360), None, 360),
    "mat": (written(savemat, {"file": COUNTS, "Fs": 250, "note": "x"}), None, 250),
    "mat with a shaft rate": (
        written(savemat, {"b": {"sr": 500, "x": COUNTS, "rate": 25}}),
        None,
        500,
    ),
    "mat with a rate for each signal": (
        written(savemat, {"ecg": {"x": COUNTS, "fs": 250}, "resp": {"x": -COUNTS, "fs": 10}}),
        "ecg*",
        250,
    ),
    "mat 4": (written(savemat, {"val": COUNTS}, format="4"), "val", None),
    "mat structure": (
        written(savemat, {"run": {"t": TIMES, "x": COUNTS, "srate": 200}}, do_compression=True),
        None,
        200,
    ),
}


@pytest.mark.parametrize("case", FILES)
def test_reads_the_stored_values(case):
    data, column, rate = FILES[case]
    signal = read_signal(data, "a.mat" if case == "mat 4" else "misnamed.csv", column=column)
    assert (signal.values.tolist(), signal.rate) == (COUNTS.tolist(), rate)
    assert signal.values.dtype == np.float64


def test_each_edf_signal_has_its_own_rate():
    with pytest.raises(UnreadableFile) as refusal:
        read_signal(edf())
    assert refusal.value.columns == ["EEG Fpz", "Resp"]
    assert read_signal(edf(), column="2").rate == 10


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", ["wav", "edf", "bdf"])
def test_a_recording_cut_short_says_so(case):
    data, column, _ = FILES[case]
    signal = read_signal(data[:-101], column=column)
    assert signal.values.tolist() == COUNTS[: signal.values.size].tolist()
    assert "shorter than its header" in signal.notes[0]


def test_a_missing_marker_in_float32():
    data = written(np.save, np.array([1, -999.9, 3, 2], np.float32))
    np.testing.assert_array_equal(read_signal(data, missing=-999.9).values, [1, np.nan, 3, 2])


def workbook(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("xl/workbook.xml", "")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (written(np.save, COUNTS * 1j), "complex"),
        (written(np.save, np.zeros((3, 4, 5))), r"shape \(3, 4, 5\)"),
        (written(np.save, np.array([1, np.inf, 2])), "Sample 2 .* infinite"),
        (written(np.save, np.array([])), "no samples"),
        (written(np.save, np.array([{}]), allow_pickle=True), "Object arrays"),
        (pickle.dumps(COUNTS), "no recording"),
        (written(workbook), "cannot be read as Excel"),
        (b"MATLAB 7.3 MAT-file" + bytes(600), "cannot be read as HDF5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(data, cause):
    with pytest.raises(UnreadableFile, match=cause):
        read_signal(data)


@pytest.mark.parametrize(
    "data",
    [
        sound(np.zeros(200_000), format="FLAC"),
        written(np.savez_compressed, np.zeros(200_000)),
        written(savemat, {"cell": {"x": np.zeros(200_000)}}, do_compression=True),
    ],
    ids=["flac", "npz", "mat"],
)
def test_a_small_file_that_unpacks_past_the_limit(data):
    with pytest.raises(UnreadableFile, match="more than 1,000 samples"):
        read_signal(data, limit=1000)


def test_a_flac_of_unknown_length():
    data = bytearray(sound(format="FLAC"))
    data[22:26] = bytes(4)  # the count of samples, which an encoder cannot give to a pipe
    assert read_signal(bytes(data)).values.tolist() == COUNTS.tolist()


@pytest.mark.parametrize("counted", [0, 200])
def test_a_wav_whose_header_was_not_brought_up_to_date(counted):
    data = bytearray(sound())
    data[4:8], data[40:44] = (36 + counted).to_bytes(4, "little"), counted.to_bytes(4, "little")
    signal = read_signal(bytes(data))
    assert signal.values.tolist() == COUNTS.tolist()
    assert "fewer samples" in signal.notes[0]


def test_a_chunk_after_the_samples_is_none_of_them():
    assert read_signal(sound() + b"iXML\4\0\0\0<a/>").values.tolist() == COUNTS.tolist()


def test_edf_headers_that_are_slightly_wrong():
    data = edf()
    record = (len(data) - 1024) // 4
    for wrong in (
        data + bytes(3 * record),
        data[:236] + b"1       " + data[244:],
        data[:236] + b"-1      " + data[244:],
        data.replace(b"32767   ", b"32767,0 ", 1),
    ):
        assert read_signal(wrong, column=1).values.tolist() == COUNTS.tolist()


def test_edf_channels_of_two_rates_make_two_tables():
    with pytest.raises(SeveralClocks) as refusal:
        read_table(edf())
    assert refusal.value.groups == [["EEG Fpz"], ["Resp"]]


def dated_edf():
    signal = edfio.EdfSignal(
        COUNTS / 1, 100, physical_dimension="uV", physical_range=(-32768, 32767)
    )
    recording = edfio.Recording(startdate=START.date())
    return written(
        edfio.Edf([signal], recording=recording, starttime=START.time(), annotations=[]).write
    )


def test_an_edf_comes_in_blocks_on_its_own_clock(monkeypatch):
    monkeypatch.setattr("phasewatch.files.formats.edf.BLOCK_BYTES", 300)
    blocks = list(read_blocks(dated_edf(), limit=100))
    assert [block.date(0) - START.timestamp() for block in blocks] == [0, 1, 2, 3]
    assert {(block.total, block.units) for block in blocks} == {(400, ("uV",))}
    assert read_table(dated_edf()).values[:, 0].tolist() == COUNTS.tolist()
    with pytest.raises(UnreadableFile, match="more than 100 samples"):
        read_table(dated_edf(), limit=100)


def test_an_interrupted_edf_keeps_the_times_of_its_records():
    table = read_table(dated_edf().replace(b"EDF+C", b"EDF+D").replace(b"+3\x14", b"+9\x14"))
    assert (table.times[::100] - START.timestamp()).tolist() == [0, 1, 2, 9]


def test_several_octave_variables():
    def matrix(name, values):
        return f"# name: {name}\n# type: matrix\n# rows: 400\n# columns: 1\n" + "".join(
            f" {v}\n" for v in values
        )

    text = "# Created by Octave 9\n" + matrix("x", COUNTS) + "\n\n" + matrix("y", -COUNTS)
    table = read_table(f"{text}\n\n# name: fs\n# type: scalar\n250\n".encode())
    assert (table.channels, table.rate) == (("x", "y"), 250)
    assert table.values.T.tolist() == [COUNTS.tolist(), (-COUNTS).tolist()]


def test_a_function_handle_beside_the_signal():
    data = bytearray(written(savemat, {"f": {"a": 1.0}, "x": COUNTS}))
    inner = data[128 : 136 + int.from_bytes(data[132:136], "little")]
    handle = bytearray(inner[8:48]) + inner  # a matrix's flags, shape and name, round a structure
    handle[8] = 16
    data[128 : 128 + len(inner)] = inner[:4] + len(handle).to_bytes(4, "little") + handle
    assert read_signal(bytes(data)).values.tolist() == COUNTS.tolist()
