"""Any bytes give a sound table or `UnreadableFile`. FUZZ multiplies the number of tries."""

import gzip
import os

import numpy as np
import pytest

from phasewatch.files.errors import UnreadableFile
from phasewatch.files.reader import read_table
from tests.files.test_binary import FILES
from tests.files.test_tables import LONG
from tests.files.test_text import ONE_SIGNAL
from tests.files.writers import zipped

TRIES = int(os.environ.get("FUZZ", 1))
TEXTS = [text.encode() for text, *_ in (*ONE_SIGNAL.values(), *LONG.values())]
PIECES = [
    *(bytes([byte]) for byte in b'\n\r\0\t ",;.:-#[]e09\xff'),
    b"NaN",
    b"1e999",
    b"\n\n",
    b"kW",
]
BINARY = {name: FILES[name][0] for name in ("wav", "flac", "edf", "bdf", "npy", "records", "npz")}
BINARY |= {"gzip": gzip.compress(TEXTS[0], mtime=0), "zip": zipped({"a.csv": TEXTS[0]})}


def refusal_of(data):
    try:
        table = read_table(data, column="*", limit=100_000)
    except UnreadableFile as refusal:
        return refusal
    assert table.values.shape == (table.total, len(set(table.channels)))
    assert not np.isinf(table.values).any()
    if table.times is not None:
        assert len(table.times) == len(table) and (np.diff(table.times) > 0).all()
    return None


def test_damaged_text_is_read_or_refused_on_purpose():
    random = np.random.default_rng(0)
    for _ in range(200 * TRIES):
        data = bytearray(TEXTS[random.integers(len(TEXTS))])
        del data[random.integers(1, 2 * len(data)) :]
        for _ in range(random.integers(1, 6)):
            place = int(random.integers(len(data) + 1) * random.random() ** 2)
            other = TEXTS[random.integers(len(TEXTS))][: random.integers(80)]
            piece = other if random.random() < 0.2 else PIECES[random.integers(len(PIECES))]
            data[place : place + random.integers(3)] = piece
        refusal = refusal_of(bytes(data))
        assert refusal is None or refusal.__cause__ is None, bytes(data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", BINARY)
def test_a_damaged_recording_raises_nothing_else(case):
    data, random = BINARY[case], np.random.default_rng(1)
    refused = 0
    for _ in range(100 * TRIES):
        damaged = np.frombuffer(data, np.uint8)[: random.integers(20, 2 * len(data))].copy()
        damaged[random.integers(8, min(len(damaged), 900), 4)] = random.integers(0, 256, 4)
        refused += refusal_of(damaged.tobytes()) is not None
    assert refused


def test_random_bytes():
    random = np.random.default_rng(2)
    assert all(refusal_of(random.bytes(random.integers(200, 3000))) for _ in range(50 * TRIES))
