"""A server's REST calls, and the way to its sockets. Answers are the server's JSON."""

import math
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from datetime import datetime
from json import dumps
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, Unpack
from urllib.parse import quote

import httpx

from phasewatch_client.endpoint import DEFAULT_URL, Endpoint, present, session_path
from phasewatch_client.errors import PhasewatchError
from phasewatch_client.frames import Json, Shape, with_listed_names
from phasewatch_client.link import FINAL_CLOSES, Link
from phasewatch_client.samples import Samples, as_seconds, as_table, is_named
from phasewatch_client.stream import AsyncStream, StreamOptions

Labels = Mapping[str, str] | None


class AsyncClient:
    def __init__(self, url: str = DEFAULT_URL, *, token: str | None = None) -> None:
        self._endpoint = Endpoint(url, token)
        self.url = self._endpoint.url

    async def close(self) -> None:
        await self._endpoint.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def stream(self, id: str, **options: Unpack[StreamOptions]) -> AsyncStream:
        """Become the session's producer."""
        return AsyncStream(self._endpoint, session_path(id, "/stream"), **options)

    async def watch(self, id: str, *, since: int | None = None) -> AsyncGenerator[Json]:
        """Yield a session's frames as they are stored, each once, across server restarts.

        Their "type" is "alarm", "nature", "drift", "report", or "predictions" with a `Predictions`
        under that key.
        """
        link = Link(self._endpoint, session_path(id, "/watch"), lambda: {"since": since}, math.inf)
        seen = created = None
        async with aclosing(link.frames()) as frames:
            async for frame in frames:
                link.progressed()
                if frame["type"] == "ready":
                    if seen is None:
                        index, created = frame["index"], frame["created"]
                        seen = since = index if since is None else min(since, index)
                    if frame["index"] < seen or frame["created"] != created:
                        raise PhasewatchError(*FINAL_CLOSES[4404])
                elif frame["type"] != "predictions":
                    yield frame
                elif part := frame["predictions"].between(seen, 2**63):
                    # Events lag behind their samples, so a new connection starts from `stored`.
                    since, seen = frame["stored"], part.index + len(part)
                    yield {"type": "predictions", "index": part.index, "predictions": part}

    async def create_session(self, /, id: str | None = None, **options: Any) -> Json:
        """Takes `channels`, `inputs`, `rate`, `labels`, `model` and `monitor`, as REST does."""
        body = present({"id": id}) | _plain(with_listed_names(options))
        return await self._json("POST", "/v1/sessions", json=body)

    async def update_session(self, id: str, /, **changes: Any) -> Json:
        """Change a running session's `labels`, `monitor`, `model`, `inputs`, `retired`, `kinds`."""
        return await self._json("PATCH", session_path(id), json=_plain(with_listed_names(changes)))

    async def sessions(self, /, *, labels: Labels = None, **query: Any) -> Json:
        """Filters by `labels`, `text`, `state` and `attention`; pages by `after` and `limit`."""
        return await self._json("GET", "/v1/sessions", label=_pairs(labels), **query)

    async def session(self, id: str) -> Json:
        return await self._json("GET", session_path(id))

    async def delete_session(self, id: str) -> None:
        await self.request("DELETE", session_path(id))

    async def delete_sessions(self, /, *, labels: Labels = None, **filters: Any) -> Json:
        """Delete all that `sessions` lists for these filters. At least one is needed."""
        return await self._json("DELETE", "/v1/sessions", label=_pairs(labels), **filters)

    async def post_samples(
        self, id: str, values: Samples, *, index: int | None = None, times: Any = None
    ) -> Json:
        """Send one frame over HTTP. With its `index` it is safe to repeat."""
        names = Shape.of(await self.session(id)).names if is_named(values) else None
        table = as_table(values, times, names)
        frame = present({"index": index}) | table.as_json()
        return await self._json("POST", session_path(id, "/samples"), json=frame)

    async def history(
        self, /, id: str, *, since: Any = None, until: Any = None, **query: Any
    ) -> Json:
        """Takes `start`, `limit`, `channel` and `points`. `since` and `until` are times."""
        span = {"from": since, "to": until}
        query |= {name: as_seconds(time) for name, time in present(span).items()}
        return await self._json("GET", session_path(id, "/history"), **query)

    async def events(self, /, id: str, **query: Any) -> Json:
        return await self._json("GET", session_path(id, "/events"), **query)

    async def windows(self, /, id: str, **query: Any) -> Json:
        return await self._json("GET", session_path(id, "/windows"), **query)

    async def forecast(self, id: str, steps: int | str | None = None) -> Json:
        """`steps` is a count or a duration, such as "10s"."""
        return await self._json("GET", session_path(id, "/forecast"), steps=steps)

    async def fidelity(self, /, id: str, **query: Any) -> Json:
        return await self._json("GET", session_path(id, "/fidelity"), **query)

    async def export_session(self, id: str) -> bytes:
        return (await self.request("GET", session_path(id, "/export"))).content

    async def import_session(self, export: bytes, *, id: str | None = None) -> Json:
        return await self._json("POST", "/v1/sessions/import", content=export, id=id)

    async def alarms(self, /, **filters: Any) -> Json:
        """Newest first. Takes REST's filters, with `labels` as a mapping."""
        return await self._json("GET", "/v1/alarms", **_alarm_query(**filters))

    async def alarms_csv(self, /, **filters: Any) -> str:
        return (await self.request("GET", "/v1/alarms.csv", **_alarm_query(**filters))).text

    async def alarm_counts(self, /, **filters: Any) -> Json:
        """How many each session has, the worst first."""
        return await self._json("GET", "/v1/alarms/counts", **_alarm_query(**filters))

    async def alarm(self, id: str | int) -> Json:
        return await self._json("GET", _alarm_path(id))

    async def acknowledge(
        self,
        id: str | int,
        *,
        by: str | None = None,
        comment: str | None = None,
        outage: bool | None = None,
    ) -> Json:
        """With `outage`, also the alarms of the sessions that fell silent together with its own."""
        remark = present({"by": by, "comment": comment})
        return await self._json("POST", _alarm_path(id, "/acknowledge"), json=remark, outage=outage)

    async def unacknowledge(self, id: str | int, *, outage: bool | None = None) -> Json:
        return await self._json("DELETE", _alarm_path(id, "/acknowledge"), outage=outage)

    async def feedback(
        self,
        id: str | int,
        label: Literal["normal", "fault"],
        *,
        by: str | None = None,
        comment: str | None = None,
    ) -> Json:
        """Normal ends the alarm and stops ones like it. A fault is never learnt."""
        remark = present({"label": label, "by": by, "comment": comment})
        return await self._json("POST", _alarm_path(id, "/feedback"), json=remark)

    async def withdraw_feedback(self, id: str | int) -> Json:
        return await self._json("DELETE", _alarm_path(id, "/feedback"))

    async def mute(
        self, duration: str, *, labels: Labels = None, session: str | None = None
    ) -> Json:
        """Hold back the notifications of these sessions' alarms, for a duration such as "2h"."""
        mute = {"duration": duration, "labels": labels and dict(labels), "session": session}
        return await self._json("POST", "/v1/mutes", json=present(mute))

    async def mutes(self) -> Json:
        return await self._json("GET", "/v1/mutes")

    async def unmute(self, id: str | int) -> None:
        await self.request("DELETE", f"/v1/mutes/{_segment(id)}")

    async def analyze(
        self, /, values: Samples, *, baseline: Samples = None, times: Any = None, **options: Any
    ) -> Json:
        """Judge one window; `drift` compares it with `baseline` or with `session=`'s windows."""
        body = _recording(values, times, options)
        if baseline is not None:
            body["baseline"] = as_table(baseline, None, _columns(body)).as_json()["values"]
        return await self._json("POST", "/v1/dvv", json=body)

    async def scan(self, /, values: Samples, *, times: Any = None, **options: Any) -> Json:
        """A recording's alarms, windows and drift events."""
        return await self._json("POST", "/v1/dvv/scan", json=_recording(values, times, options))

    async def read_file(self, /, path: str | PathLike[str], **options: Any) -> Json:
        """Have the server read a recording. It takes all of the reader's options."""
        file = Path(path)
        query = {"name": file.name, **options}
        return await self._json("POST", "/v1/files/read", content=file.read_bytes(), **query)

    async def scan_file(self, /, path: str | PathLike[str], **options: Any) -> Json:
        """Have the server scan a recording. It also takes `reference`, `limits` and `zone`."""
        file, query = Path(path), _plain(options)
        if isinstance(query.get("reference"), list):
            query["reference"] = ",".join(map(str, query["reference"]))
        if query.get("limits") is not None:
            query["limits"] = dumps(query["limits"])
        query = {"name": file.name, **query}
        return await self._json("POST", "/v1/files/scan", content=file.read_bytes(), **query)

    async def request(
        self,
        /,
        method: str,
        path: str,
        *,
        json: Any = None,
        content: bytes | None = None,
        **query: Any,
    ) -> httpx.Response:
        """Make any call, and raise PhasewatchError unless it succeeds."""
        return await self._endpoint.request(method, path, json, content, query)

    async def _json(self, method: str, path: str, **options: Any) -> Json:
        answer: Json = (await self.request(method, path, **options)).json()
        return answer


def _pairs(labels: Labels) -> list[str] | None:
    return [f"{name}={value}" for name, value in labels.items()] if labels else None


def _alarm_query(labels: Labels = None, **query: Any) -> Json:
    times = {name: query.get(name) for name in ("since", "until")}
    seconds = {name: as_seconds(time) for name, time in present(times).items()}
    return query | seconds | present({"label": _pairs(labels)})


def _alarm_path(id: str | int, rest: str = "") -> str:
    return f"/v1/alarms/{_segment(id)}{rest}"


def _plain(value: Any) -> Any:
    """Options as JSON takes them: a reference may be given as datetimes, and limits as NumPy's."""
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, datetime):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else value


def _segment(id: str | int) -> str:
    return quote(str(id), safe="")


def _columns(body: Json) -> list[str] | None:
    return [*body["channels"], *body.get("inputs", ())] if body.get("channels") else None


def _recording(values: Samples, times: Any, options: Json) -> Json:
    """A body whose columns are the channels, and then the inputs."""
    options = with_listed_names(options)
    table = as_table(values, times, _columns(options))
    if table.names and "channels" not in options:
        channels = [name for name in table.names if name not in options.get("inputs", ())]
        return _recording(values, times, {**options, "channels": channels})
    return table.as_json() | {name: _plain(value) for name, value in options.items()}
