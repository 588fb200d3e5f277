"""Routes that analyse a window or a recording, and the work that one may ask for."""

import threading
from typing import IO, Annotated, Any, ClassVar, Self

import numpy as np
from fastapi import Request, Response
from pydantic import (
    AwareDatetime,
    BaseModel,
    Field,
    GetPydanticSchema,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import core_schema

from phasewatch.alarms.drift import Drift, compare
from phasewatch.api import documents, problems
from phasewatch.api.auth import limited
from phasewatch.api.documents import Samples, encode_in_slices
from phasewatch.api.routing import (
    MAX_RECORDING,
    json_response,
    request_body,
    rest_router,
)
from phasewatch.api.service import ServiceDep
from phasewatch.api.transport.requests import receive_file
from phasewatch.monitor.options import DEFAULT_WINDOW, MAX_OVERLAP, MonitorOptions
from phasewatch.monitor.scan import scan
from phasewatch.monitor.timeline import Scan
from phasewatch.nature.analysis import analyze
from phasewatch.nature.options import MAX_WINDOW, MIN_WINDOW, AnalysisOptions
from phasewatch.nature.results import Nature
from phasewatch.refusal import Refusal, invalid
from phasewatch.signals import durations
from phasewatch.signals.names import Columns
from phasewatch.signals.samples import Floats
from phasewatch.signals.table import Table, as_table
from phasewatch.store.schemas import Index, SessionId

router = rest_router("analysis")

MAX_SCAN_WINDOWS = 20_000

_LISTS = {"values": documents.samples, "baseline": documents.samples, "times": documents.moments}
_ARRAY = GetPydanticSchema(
    lambda *_: core_schema.custom_error_schema(
        core_schema.is_instance_schema(np.ndarray), "list_type"
    )
)
Values = Annotated[
    Floats, _ARRAY, WithJsonSchema(TypeAdapter(Samples | list[Samples]).json_schema())
]
Times = Annotated[
    Floats, _ARRAY, WithJsonSchema(TypeAdapter(list[float | AwareDatetime]).json_schema())
]


async def receive_recording(request: Request, limit: int) -> IO[bytes]:
    file = await receive_file(request, limit)
    problems.require_json(request)
    return file


class Recording(Columns):
    OPTIONS: ClassVar[type[BaseModel]]
    LIMIT: ClassVar[int]

    values: Values = Field(description="Samples, or rows by columns; null is a missing sample.")
    times: Times | None = Field(None, description="Unix seconds, or ISO 8601 with a zone.")

    @classmethod
    def read(cls, file: IO[bytes]) -> Self:
        """For a thread, since it takes as long as the body is large."""
        try:
            return cls.model_validate(documents.parse_recording(file.read(), _LISTS, cls.LIMIT))
        except ValidationError as error:
            raise invalid(error) from None

    @classmethod
    def documented(cls) -> dict[str, Any]:
        """The example is whole, or /docs would fill in every option with a value of its own."""
        chaos = [0.3]
        while len(chaos) < 1000:
            chaos.append(round(3.99 * chaos[-1] * (1 - chaos[-1]), 6))
        entry = {"schema": cls.model_json_schema(), "example": {"values": chaos}}
        return request_body({"application/json": entry})

    @property
    def options(self) -> dict[str, Any]:
        """Those that were given."""
        return self.model_dump(include=self.model_fields_set & set(self.OPTIONS.model_fields))

    def table(self) -> Table:
        names = self.columns if self.channels else None
        return as_table(self.values, names, rate=self.rate, times=self.times)


class DvvRequest(AnalysisOptions, Recording):
    OPTIONS = AnalysisOptions
    LIMIT = MAX_WINDOW

    start: Index = Field(0, description="The number that the notes give the first sample.")
    baseline: Values | None = Field(None, description="An earlier window to compare with.")
    session: SessionId | None = Field(
        None, description="Compare with the windows submitted under this id before."
    )

    @model_validator(mode="after")
    def _one_comparison(self) -> Self:
        if self.baseline is not None and self.session is not None:
            raise ValueError("give a baseline or a session, not both")
        return self

    def analyse(self, cancel: threading.Event) -> tuple[Nature, Drift | None]:
        """The window's nature, and how it differs from the baseline's if there is one."""
        table = self.table()
        options = {"inputs": self.inputs or None, "cancel": cancel, **self.options}
        nature = analyze(table, start=self.start, **options)
        if self.baseline is None:
            return nature, None
        baseline = as_table(self.baseline, table.channels, rate=self.rate)
        return nature, compare(analyze(baseline, **options), nature)


class ScanRequest(MonitorOptions, Recording):
    OPTIONS = MonitorOptions
    LIMIT = MAX_RECORDING

    alarms: bool = Field(True, description="False seeks drift alone, which is quicker.")

    def refuse_excess(self, table: Table) -> None:
        clock = table.clock(0, MAX_WINDOW)
        step = float(np.median(np.diff(clock))) if clock is not None and len(clock) > 1 else None
        window = max(durations.rows(self.window or DEFAULT_WINDOW, step), MIN_WINDOW)
        hop = max(durations.rows(self.hop or window, step), -(-window // MAX_OVERLAP))
        channels = len(table.channels) - len(self.inputs)
        if ((len(table) - window) // hop + 1) * channels > MAX_SCAN_WINDOWS:
            message = f"a scan is limited to {MAX_SCAN_WINDOWS:,} windows; choose a longer hop"
            raise Refusal("too_large", message)


class DvvAnswer(Nature):
    drift: Drift | None = Field(description="Null without a baseline or a session.")


@router.post("/dvv", response_model=DvvAnswer, openapi_extra=DvvRequest.documented())
async def analyse_window(request: Request, service: ServiceDep) -> Response:
    """Say whether a window is linear or nonlinear, and whether that has changed."""
    file = await receive_recording(request, service.settings.max_body)

    def work(cancel: threading.Event) -> tuple[str | None, Nature, Drift | None]:
        body = DvvRequest.read(file)
        if body.session is not None and request.state.right != "all":
            raise limited(request.state.right)
        return body.session, *body.analyse(cancel)

    session, nature, drift = await service.analyses.run(request, service.analyses.short, work)
    if session is not None:
        drift = await service.hub.submit(session, nature)
    return json_response(DvvAnswer(**dict(nature), drift=drift).model_dump_json())


@router.post("/dvv/scan", response_model=Scan, openapi_extra=ScanRequest.documented())
async def scan_recording(request: Request, service: ServiceDep) -> Response:
    """Find a long recording's alarms, the nature of each window, and where that changes."""
    file = await receive_recording(request, service.settings.max_body)
    analyses = service.analyses

    def work(cancel: threading.Event) -> bytes:
        body = ScanRequest.read(file)
        table = body.table()
        body.refuse_excess(table)
        found = scan(
            table,
            inputs=body.inputs,
            alarms=body.alarms,
            executor=analyses.windows,
            cancel=cancel,
            **body.options,
        )
        return encode_in_slices(found)

    return json_response(await analyses.run(request, analyses.long, work))
