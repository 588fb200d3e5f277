"""The same two channels in each format that needs a library, alone and in archives."""

import bz2
import gzip
import lzma
import sys
import zipfile

import h5py
import numpy as np
import polars as pl
import pytest

from phasewatch.files.errors import SeveralClocks, UnreadableFile
from phasewatch.files.reader import read_table
from tests.files import writers
from tests.files.writers import COUNTS, PAIR, START, saved, written, zipped

pytestmark = pytest.mark.usefixtures("in_process")

CSV = writers.frame().write_csv().encode()
SHEET = [["Pump 7"], [], writers.frame().columns, *writers.frame().rows(), ["Total", 1, 2]]
# The parts, the scale of the values, their unit, and whether the start is known.
RECORDINGS = {
    "wfdb": (lambda _: writers.wfdb_parts(), 1, "mV", True),
    "brainvision": (lambda _: writers.brainvision_parts(), 1e-6, "V", True),
    "renamed brainvision": (lambda _: writers.brainvision_parts("old.eeg"), 1e-6, "V", True),
    "eeglab": (lambda _: writers.eeglab_parts(), 1e-6, "V", False),
    "eeglab in one file": (lambda _: writers.eeglab_parts(PAIR.T / 1), 1e-6, "V", False),
    "fif": (writers.fif_parts, 1e-6, "V", True),
    "tdms": (lambda _: {"a.tdms": written(writers.tdms)}, 1, "V", True),
    "hdf5": (lambda _: {"a.h5": written(writers.hdf5)}, 1, "V", False),
    "mat 7.3": (lambda _: {"a.mat": written(writers.hdf5, matlab=True)}, 1, "V", False),
    "parquet": (lambda _: {"a.parquet": written(writers.frame().write_parquet)}, 1, None, True),
    "excel": (
        lambda _: {"a.xlsx": written(writers.workbook, {"Notes": [["v", 2]], "Log": SHEET})},
        1,
        None,
        True,
    ),
    "gzip": (lambda _: {"a.csv.gz": gzip.compress(CSV)}, 1, None, True),
    "bzip2": (lambda _: {"a.csv.bz2": bz2.compress(CSV)}, 1, None, True),
    "xz": (lambda _: {"a.csv.xz": lzma.compress(CSV)}, 1, None, True),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", RECORDINGS)
def test_names_units_and_times(case, tmp_path):
    make, scale, unit, dated = RECORDINGS[case]
    parts = make(tmp_path)
    inside = {"README.md": b"About", "__MACOSX/._a": b"\0"} | {f"run/{n}": parts[n] for n in parts}
    for source in saved(tmp_path, parts), parts, zipped(inside):
        table = read_table(source)
        assert (table.channels, table.units, table.rate) == (("Fp1", "Fp2"), (unit, unit), 200)
        np.testing.assert_allclose(table.values, PAIR * scale, rtol=1e-12)
        assert table.date(200) == (START.timestamp() + 1 if dated else None)
    with pytest.raises(UnreadableFile, match="more than 100 samples"):
        read_table(parts, limit=100)


@pytest.mark.parametrize(
    "make", [writers.wfdb_parts, writers.brainvision_parts, writers.eeglab_parts]
)
def test_any_part_stands_for_the_recording_and_none_does_alone(make, tmp_path):
    parts = make()
    header, *_, samples = parts
    saved(tmp_path, parts)
    assert read_table(tmp_path / samples).channels == ("Fp1", "Fp2")
    for given, needed in (header, samples), (samples, header):
        with pytest.raises(UnreadableFile, match=f"also needs '{needed}'"):
            read_table(parts[given], given)


def test_wfdb_as_its_library_writes_it(tmp_path):
    import wfdb

    signals = {
        "units": ["mV"] * 2,
        "sig_name": ["II", "Resp"],
        "adc_gain": [1, 1],
        "baseline": [0, 0],
    }
    wfdb.wrsamp("flac", 250, d_signal=PAIR, fmt=["516"] * 2, write_dir=tmp_path, **signals)
    table = read_table(tmp_path / "flac.dat")
    assert (table.rate, table.values.tolist()) == (250, PAIR.tolist())
    with pytest.raises(UnreadableFile, match=r"also needs 'flac\.hea'"):
        read_table((tmp_path / "flac.dat").read_bytes(), "flac.dat")

    two = {"e_d_signal": [COUNTS, COUNTS[:100]], "samps_per_frame": [4, 1], "fmt": ["16"] * 2}
    wfdb.wrsamp("two", 50, write_dir=tmp_path, **two, **signals)
    with pytest.raises(SeveralClocks):
        read_table(tmp_path / "two.hea")
    fast = read_table(tmp_path / "two.hea", column="II")
    assert (fast.rate, fast.values[:, 0].tolist()) == (200, COUNTS.tolist())

    (tmp_path / "both.hea").write_text("both/2 2 250 800\nflac 400\nflac 400\n")
    assert read_table(tmp_path / "both.hea").values.tolist() == 2 * PAIR.tolist()


def test_a_workbooks_text_is_read_as_it_was_typed():
    cells = ["1.234,5", "1.310", "987,25", "1.500"]
    table = read_table(written(writers.workbook, {"a": [["v"], *([cell] for cell in cells)]}))
    assert table.values[:, 0].tolist() == [1234.5, 1310, 987.25, 1500]


def test_a_workbook_keeps_every_digit_and_every_gap():
    values = [1 / 3, 1.5e-12, None, 987, 1.023]
    table = read_table(written(writers.workbook, {"a": [["v"], *([v] for v in values)]}))
    np.testing.assert_array_equal(table.values[:, 0], np.array(values, float))


@pytest.mark.parametrize(
    ("option", "data"),
    [
        ("sheet", written(writers.workbook, {"a.csv": SHEET, "b.csv": SHEET[:200]})),
        ("member", zipped({"a.csv": CSV, "x/b.csv": b"\n".join(CSV.split(b"\n")[:198])})),
    ],
    ids=["sheet", "member"],
)
def test_one_table_among_several_is_chosen_by_name(option, data):
    with pytest.raises(UnreadableFile, match=f"the {option} option to one of: 'a.csv', "):
        read_table(data)
    assert len(read_table(data, **{option: "b.csv"})) == 197
    with pytest.raises(UnreadableFile, match=f"no {option} 'c'"):
        read_table(data, **{option: "c"})


def test_a_long_parquet_table():
    long = writers.frame().unpivot(index="when").with_columns(pl.col("when").cast(pl.String))
    table = read_table(written(long.write_parquet))
    assert (table.channels, table.values.tolist(), table.rate) == (
        ("Fp1", "Fp2"),
        PAIR.tolist(),
        200,
    )


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped({"a.csv": data})])
def test_the_limit_applies_to_what_an_archive_unpacks_to(pack):
    with pytest.raises(UnreadableFile, match="unpacks to over 1 MB"):
        read_table(pack(b"#" * 2_000_000), limit=100)


def test_a_member_stays_in_its_folder(tmp_path):
    assert read_table(zipped({f"../../..{tmp_path}/a.csv": b"1.5\n"})).values.tolist() == [[1.5]]
    assert not list(tmp_path.iterdir())


def test_a_missing_library_names_the_extra(monkeypatch):
    data = written(writers.tdms)
    monkeypatch.setitem(sys.modules, "nptdms", None)
    monkeypatch.delitem(sys.modules, "phasewatch.files.formats.tdms", raising=False)
    with pytest.raises(UnreadableFile, match=r"TDMS needs nptdms.*phasewatch\[formats\]"):
        read_table(data)


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
@pytest.mark.parametrize("name", ["a.csv", "a.npy"])
def test_a_zip_whose_members_could_only_be_unpacked_whole(name, method):
    with pytest.raises(UnreadableFile, match="not compressed with Deflate"):
        read_table(zipped({name: CSV}, method))


def test_bzip2_of_any_level():
    assert read_table(bz2.compress(CSV, 1)).values.shape == PAIR.shape


def test_the_limit_applies_to_octaves_ranges_together():
    text = "".join(f"# name: r{i}\n# type: range\n1 900 1\n" for i in range(3))
    with pytest.raises(UnreadableFile, match="more than 1,000 samples"):
        read_table(text.encode(), column="r0", limit=1000)


def test_an_eeglab_set_in_hdf5_is_not_opened():
    with pytest.raises(UnreadableFile, match="Save it as version 7"):
        read_table(written(writers.hdf5, matlab=True), "a.set")


def test_packed_values_in_hdf5(tmp_path):
    with h5py.File(tmp_path / "a.nc", "w") as root:
        root["x"] = np.array([10, -32767, 4, 30], np.int16)
        root["x"].attrs.update(scale_factor=[0.5], add_offset=270.0, _FillValue=np.int16(-32767))
    np.testing.assert_array_equal(read_table(tmp_path / "a.nc").values.T, [[275, np.nan, 272, 285]])


def netcdf(file, units, times, calendar="standard", **facts):
    with h5py.File(file, "w") as root:
        root["time"], root["sst"] = times, COUNTS
        root["time"].attrs.update(units=units, calendar=calendar)
        root["time"].make_scale()
        root["sst"].dims[0].attach_scale(root["time"])
        root["sst"].attrs.update(facts)


@pytest.mark.parametrize(
    ("units", "first", "step"),
    [
        ("seconds since 1981-01-01 00:00:00", 1_359_628_200, 1),
        ("hours since 1900-01-01", 1_087_714.5, 3600),
        ("minutes since 2024-02-01T12:00:00+01:30", 0, 60),
        ("days since 1-1-1 10:30:00", 738_918, 86_400),  # from a date of the Julian calendar
    ],
)
def test_netcdf_counts_time_from_its_own_origin(units, first, step):
    table = read_table(written(netcdf, units, first + np.arange(400)))
    assert (table.channels, table.zone, table.rate) == (("sst",), "UTC", pytest.approx(1 / step))
    assert table.date(0) == START.timestamp()


def test_netcdf_without_real_dates_says_so():
    table = read_table(written(netcdf, "days since 2000-01-01", np.arange(400), "360_day"))
    assert (table.dated, table.rate, "360_day" in table.notes[0]) == (False, 1 / 86_400, True)
    table = read_table(written(netcdf, "months since 2000-01-01", np.arange(400)))
    assert (table.rate, "no clock" in table.notes[0]) == (None, True)


def test_netcdf_values_outside_their_valid_range_are_missing():
    facts = {"scale_factor": 0.5, "valid_range": np.int16([-2000, 2000])}
    table = read_table(written(netcdf, "s since 2000-01-01", np.arange(400), **facts))
    expected = np.where(abs(COUNTS) > 2000, np.nan, COUNTS / 2)
    np.testing.assert_array_equal(table.values[:, 0], expected)


@pytest.mark.parametrize("stamped", [False, True])
def test_nwb_is_scaled_to_its_unit_and_dated(stamped):
    def write(file):
        with h5py.File(file, "w") as root:
            root.attrs["nwb_version"] = "2.7.0"
            root["timestamps_reference_time"] = "2024-02-01T05:29:50-05:00"
            series = root.create_group("acquisition/probe")
            series["data"], series["channel_conversion"] = PAIR, [1.0, 2.0]
            series["data"].attrs.update(unit="volts", conversion=1.95e-7, offset=1e-3)
            series["electrodes"] = [3, 4]
            if stamped:
                series["timestamps"] = 10 + writers.TIMES
            else:
                series["starting_time"] = 10.0
                series["starting_time"].attrs["rate"] = 200.0

    table = read_table(written(write))
    np.testing.assert_allclose(table.values, PAIR * [1.95e-7, 3.9e-7] + 1e-3)
    assert (table.units, table.rate, table.zone) == (("volts", "volts"), 200, "-05:00")
    assert table.date(0) == START.timestamp()


@pytest.mark.parametrize(("unit", "rate"), [("ms", 100), ("s", 0.1), ("Hz", None)])
def test_tdms_steps_are_in_their_own_unit(unit, rate):
    table = read_table(written(writers.tdms, wf_increment=10.0, wf_xunit_string=unit))
    assert (table.rate, len(table.notes)) == (rate, rate is None)


def test_brainvision_keeps_its_pauses_and_other_units():
    parts = writers.brainvision_parts()
    parts["rec.vhdr"] = parts["rec.vhdr"].replace("Fp2,,1,µV".encode(), "GSR,,0.5,µS".encode())
    parts["rec.vmrk"] += b"Mk2=New Segment,,301,1,0,20240201103100000000\n"
    table = read_table(parts)
    assert (table.units, table.rate) == (("V", "µS"), 200)
    np.testing.assert_allclose(table.values[:, 1], PAIR[:, 1] / 2)
    assert table.times[[299, 300]] - START.timestamp() == pytest.approx([1.495, 60])


def test_parquet_with_a_date_and_a_time_column():
    when = pl.col("when")
    frame = writers.frame().select("Fp1", date=when.dt.date(), time=when.dt.time())
    table = read_table(written(frame.write_parquet))
    assert (table.rate, table.date(0)) == (200, START.timestamp())


def test_a_header_with_no_zone_is_read_in_the_one_that_is_given():
    table = read_table(writers.wfdb_parts(), zone="Asia/Tokyo")
    assert (table.zone, table.date(0)) == ("Asia/Tokyo", START.timestamp() - 9 * 3600)


@pytest.mark.parametrize(
    "members",
    [
        {"[Content_Types].xml": b"<Types/>", "word/document.xml": b"<w/>"},
        {"mimetype": b"application/vnd.oasis.opendocument.text", "content.xml": b"<o/>"},
    ],
)
def test_a_document_is_no_archive_of_recordings(members):
    with pytest.raises(UnreadableFile, match="is a document"):
        read_table(zipped(members, zipfile.ZIP_STORED))
