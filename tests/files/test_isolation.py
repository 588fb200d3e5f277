"""Formats that are read in a process of their own: it works, and a file cannot get out of it."""

import base64
import io

import h5py
import numpy as np
import polars as pl
import pytest
from scipy.io import savemat

from phasewatch.files.errors import SeveralClocks, UnreadableFile
from phasewatch.files.reader import read_table
from tests.files import writers
from tests.files.writers import COUNTS, PAIR, written


@pytest.mark.parametrize(
    "parts",
    [
        writers.brainvision_parts(),
        {"a.tdms": written(writers.tdms)},
        {"a.parquet": written(writers.frame().write_parquet)},
        {"a.xlsx": written(writers.workbook, {"a": [["Fp1", "Fp2"], *PAIR.tolist()]})},
    ],
    ids=lambda parts: next(iter(parts)),
)
def test_the_libraries_work_when_confined(parts):
    assert read_table(parts).values.shape == PAIR.shape


def test_a_refusal_comes_back_whole():
    with pytest.raises(SeveralClocks) as refusal:
        read_table(written(savemat, {"x": COUNTS, "y": COUNTS[:99]}))
    assert (refusal.value.groups, refusal.value.columns) == ([["x"], ["y"]], ["x", "y"])


def test_a_mat_file_that_crashes_scipy():
    data = bytearray(written(savemat, {"x": COUNTS}))
    data[176:180] = (0xFFF0).to_bytes(4, "little")  # the type of the values
    with pytest.raises(UnreadableFile, match="MAT"):
        read_table(bytes(data))


def test_an_eeglab_set_cannot_name_another_folder(tmp_path):
    writers.saved(tmp_path, writers.eeglab_parts())
    with pytest.raises(UnreadableFile, match=r"also needs 'a\.fdt'"):
        read_table(writers.eeglab_parts(str(tmp_path / "rec.fdt"))["rec.set"], "a.set")


def test_a_fif_file_cannot_go_on_in_another_folder(tmp_path):
    import mne

    raw = mne.io.RawArray(np.zeros((1, 300_000)), mne.create_info(1, 1000, "eeg"), verbose=False)
    first, second = raw.save(tmp_path / f"{'a' * 200}_raw.fif", split_size="2MB", verbose=False)
    assert len(read_table(first)) == 300_000
    elsewhere = str(second.rename(tmp_path / "b.fif")).rjust(len(second.name), "/")
    data = first.read_bytes().replace(second.name.encode(), elsewhere.encode())
    with pytest.raises(UnreadableFile, match="Split raw file"):  # as if there were no such file
        read_table(data)


def test_hdf5_cannot_take_values_from_other_files(tmp_path):
    (tmp_path / "raw").write_bytes(COUNTS.tobytes())
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["x"] = COUNTS
    with h5py.File(tmp_path / "a.h5", "w") as root:
        root["own"] = -COUNTS
        root["linked"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "x")
        root.create_dataset("stored", (400,), np.int16, external=[(tmp_path / "raw", 0, 800)])
        layout = h5py.VirtualLayout((400,), np.int16)
        layout[:] = h5py.VirtualSource(tmp_path / "other.h5", "x", (400,))
        root.create_virtual_dataset("virtual", layout)
    assert read_table((tmp_path / "a.h5").read_bytes()).columns == ("own",)


def test_parquet_in_a_zone_that_is_an_offset():
    """Arrow writes such zones. Polars does not, so a name of the same length is replaced."""
    frame = writers.frame().with_columns(pl.col("when").dt.convert_time_zone("Israel"))
    data = writers.written(frame.write_parquet)
    schema = pl.read_parquet_metadata(io.BytesIO(data))["ARROW:schema"].encode()
    offset = base64.b64encode(base64.b64decode(schema).replace(b"Israel", b"+05:30"))
    table = read_table(data.replace(schema, offset))
    assert (table.zone, table.date(0)) == ("+05:30", writers.START.timestamp())
