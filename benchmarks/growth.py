"""How the service's time and memory grow with ten times the history."""

from functools import partial

from benchmarks.measuring import fresh_server, medians, megabytes, seconds, signal
from benchmarks.publishing import publish

HEADINGS = "Samples kept", "Post 10,000", "Page of 10,000", "Resume", "Export", "Store", "Memory"


def rows():
    for size in (100_000, 1_000_000):
        with fresh_server() as server:
            server.http.post("/v1/sessions", json={"id": "s", "monitor": None})
            get = server.http.get
            post = partial(
                server.http.post,
                "/v1/sessions/s/samples",
                headers={"content-type": "application/octet-stream"},
            )
            for frame in signal(size).reshape(-1, 10_000):
                posting = seconds(post, content=frame.tobytes())
            assert get("/v1/sessions/s").json()["index"] == size
            memory = megabytes(server)
            server.stop()
            server.start()
            resuming = seconds(post, content=bytes(8))
            paging, exporting = medians(
                3,
                partial(get, f"/v1/sessions/s/history?start={size // 2}"),
                partial(get, "/v1/sessions/s/export"),
            )
            times = (f"{time * 1e3:.0f} ms" for time in (posting, paging, resuming, exporting))
            store = server.database.stat().st_size / 1e6
            yield f"{size:,}", *times, f"{store:.1f} MB", f"{memory:.0f} MB"


if __name__ == "__main__":
    publish("growth", HEADINGS, rows())
