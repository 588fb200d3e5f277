"""`POST /v1/files/read`."""

import pytest

from tests.files.writers import PAIR, START, brainvision_parts, wfdb_parts, zipped

EXPORT = "time,a [V],b\n2024-02-01 10:30,1.5,Bad\n2024-02-01 10:31,ERR,7\n2024-02-01 10:32,2,8\n"


def read(server, query, **body):
    return server.http.post(f"/v1/files/read?{query}", **body)


def test_repeated_options_give_rows_on_the_files_clock(server):
    answer = read(server, "column=b&column=a&missing=Bad&missing=ERR", content=EXPORT).json()
    assert answer == {
        "values": [[None, 1.5], [7, None], [8, 2]],
        "channels": ["b", "a [V]"],
        "units": [None, "V"],
        "times": [START.timestamp() + 60 * row for row in range(3)],
        "start": START.timestamp(),
        "dated": True,
        "of_day": False,
        "zone": None,
        "rate": 1 / 60,
        "column": "b",
        "columns": ["a [V]", "b"],
        "notes": ["Missing samples: 2 of 6."],
    }


def test_one_channel_is_flat_and_several_are_never_guessed(server):
    assert read(server, "column=b&missing=Bad", content=EXPORT).json()["values"] == [None, 7, 8]
    unsure = read(server, "", content=EXPORT)
    assert (unsure.status_code, unsure.json()["columns"]) == (422, ["a [V]", "b"])


@pytest.mark.parametrize("form", [True, False])
def test_a_recording_of_several_files(server, form):
    parts = wfdb_parts()
    files = [("file", part) for part in parts.items()]
    answer = read(server, "column=*", **{"files": files} if form else {"content": zipped(parts)})
    assert (answer.json()["values"], answer.json()["rate"]) == (PAIR.tolist(), 200)


def test_a_header_cannot_name_a_file_of_the_server(server, tmp_path):
    (tmp_path / "private.eeg").write_bytes(bytes(400))
    header = brainvision_parts(tmp_path / "private.eeg")["rec.vhdr"]
    answer = read(server, "column=*", content=header)
    assert answer.status_code == 422
    assert "also needs 'private.eeg'" in answer.json()["detail"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"files": [("file", ("a.csv", b"1")), ("file", ("a.csv", b"2"))]}, "twice"),
        ({"files": [("file", ("a.csv", b"1")), ("file", ("b.csv", b"2"))]}, "member option"),
        ({"files": [("file", ("a.csv", b"1"))], "data": {"column": "1"}}, "only files"),
        ({"content": b"1", "headers": {"content-type": "multipart/form-data"}}, "form"),
    ],
)
def test_a_faulty_form(server, body, cause):
    answer = read(server, "", **body)
    assert answer.status_code == 422
    assert cause in answer.json()["detail"]
