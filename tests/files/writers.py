"""Small recordings in each format, written by the field's own libraries where they can write."""

import io
import zipfile
from datetime import UTC, datetime, timedelta

import numpy as np
from scipy.io import savemat

COUNTS = np.random.default_rng(0).integers(-3000, 3000, 400).astype(np.int16)
PAIR = np.column_stack([COUNTS, COUNTS[::-1]])
TIMES = np.arange(400) / 200
START = datetime(2024, 2, 1, 10, 30, tzinfo=UTC)


def written(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def saved(folder, parts):
    """Write the parts, and return the first one's path."""
    for name, data in parts.items():
        (folder / name).write_bytes(data)
    return folder / next(iter(parts))


def wfdb_parts():
    header = (
        "rec 2 200 400 10:30:00 01/02/2024\n"
        "rec.dat 16 1(0)/mV 16 0 0 0 0 Fp1\nrec.dat 16 1(0)/mV 16 0 0 0 0 Fp2\n"
    )
    return {"rec.hea": header.encode(), "rec.dat": PAIR.astype("<i2").tobytes()}


def brainvision_parts(data_file="rec.eeg"):
    header = (
        "Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\nCodepage=UTF-8\n"
        f"DataFile={data_file}\nMarkerFile=rec.vmrk\nDataFormat=BINARY\n"
        "DataOrientation=MULTIPLEXED\nNumberOfChannels=2\nSamplingInterval=5000\n"
        "[Binary Infos]\nBinaryFormat=INT_16\n[Channel Infos]\nCh1=Fp1,,1,µV\nCh2=Fp2,,1,µV\n"
    )
    markers = (
        "Brain Vision Data Exchange Marker File, Version 1.0\n[Common Infos]\nCodepage=UTF-8\n"
        "DataFile=rec.eeg\n[Marker Infos]\nMk1=New Segment,,1,1,0,20240201103000000000\n"
    )
    samples = PAIR.astype("<i2").tobytes()
    return {"rec.vhdr": header.encode(), "rec.vmrk": markers.encode(), "rec.eeg": samples}


def eeglab_parts(data="rec.fdt"):
    locations = np.array([("Fp1",), ("Fp2",)], [("labels", object)])
    sizes = {"nbchan": 2, "pnts": 400, "trials": 1, "srate": 200.0, "xmin": 0.0, "xmax": 1.995}
    dataset = {**sizes, "data": data, "chanlocs": locations, "event": np.empty(0)}
    return {"rec.set": written(savemat, {"EEG": dataset}), "rec.fdt": PAIR.astype("<f4").tobytes()}


def fif_parts(folder):
    import mne

    raw = mne.io.RawArray(PAIR.T * 1e-6, mne.create_info(["Fp1", "Fp2"], 200, "eeg"), verbose=False)
    raw.set_meas_date(START)
    raw.save(folder / "made_raw.fif", fmt="double", verbose=False)
    return {"rec_raw.fif": (folder / "made_raw.fif").read_bytes()}


def tdms(file, **more):
    from nptdms import ChannelObject, TdmsWriter

    start = np.datetime64(START.replace(tzinfo=None))
    facts = {"wf_increment": 0.005, "wf_start_time": start, "unit_string": "V"} | more
    with TdmsWriter(file) as writer:
        writer.write_segment(
            [ChannelObject("Run", f"Fp{i + 1}", PAIR[:, i].copy(), facts) for i in range(2)]
        )


def hdf5(file, matlab=False):
    import h5py

    with h5py.File(file, "w", userblock_size=512 if matlab else 0) as root:
        for i in range(2):
            root[f"Fp{i + 1}"] = PAIR[:, i][None] if matlab else PAIR[:, i]
            root[f"Fp{i + 1}"].attrs["units"] = "V"
        if matlab:
            root["fs"], root["note"] = [[200.0]], np.arange(400, dtype=np.uint16) % 7
            root["note"].attrs["MATLAB_class"] = np.bytes_("char")
        else:
            root.attrs["sampling_rate"] = 200
    if matlab:
        file.seek(0)
        file.write(b"MATLAB 7.3 MAT-file")


def frame():
    import polars as pl

    dates = [START + timedelta(seconds=time) for time in TIMES]
    return pl.DataFrame({"when": dates, "Fp1": PAIR[:, 0], "Fp2": PAIR[:, 1]})


def workbook(file, sheets):
    """`sheets` holds the rows of each."""
    import xlsxwriter

    options = {"default_date_format": "yyyy-mm-dd hh:mm:ss.000", "remove_timezone": True}
    with xlsxwriter.Workbook(file, options) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
