"""The operator's settings: flags of `phasewatch serve`, or `PHASEWATCH_*` variables."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import ByteSize, Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from phasewatch.connectors.options import ConnectorOptions
from phasewatch.signals.durations import Duration

Token = Annotated[str | None, Field(pattern=r"^[!-~]+$", repr=False)]


class CannotStart(Exception):
    """The server cannot start, for a reason that the operator can fix."""


class Settings(BaseSettings, ConnectorOptions):
    model_config = SettingsConfigDict(
        env_prefix="PHASEWATCH_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    host: str = Field(
        "127.0.0.1", description="Address to listen on. Any but loopback requires a token."
    )
    port: int = Field(8000, ge=0, le=65535, description="Port to listen on; 0 picks a free one.")
    store: str | None = Field(
        None,
        repr=False,
        description="SQLAlchemy URL of SQLite or PostgreSQL. Default: SQLite in your data folder.",
    )
    workers: int = Field(1, ge=1, le=256, description="Server processes.")
    token: Token = Field(
        None, description="Token that all callers must send. Default: see `phasewatch token`."
    )
    read_token: Token = Field(None, description="Token limited to reading. Default: derived.")
    send_token: Token = Field(None, description="Token limited to sending. Default: derived.")
    origins: str = Field(
        "", description="Other origins whose pages may call the server, separated by commas."
    )
    profiles: Path | None = Field(
        None, description="TOML file of inputs, limits and other options, by id pattern or labels."
    )
    history: int = Field(
        1_000_000, ge=20_000, description="Rows kept for each session, at 40 bytes a sample."
    )
    idle: float = Field(60, gt=0, description="Seconds until an unused session leaves memory.")
    memory: ByteSize | None = Field(
        None, gt=0, description="Memory for sessions, such as 4GB. Default: half of the machine's."
    )
    retention: Duration | None = Field(
        None, description="How long rows and ended alarms are kept, such as 30d. Default: no limit."
    )
    silence: float = Field(10, gt=0, description="Fewest seconds without rows that raise an alarm.")
    lease: float = Field(
        5, gt=0, description="Seconds until a process that does not answer loses its sessions."
    )
    max_sessions: int = Field(100_000, ge=1, description="Most sessions in the store.")
    max_connections: int = Field(
        2_000, ge=1, description="Most sockets and requests at once, for each worker."
    )
    max_analyses: int = Field(
        64, ge=1, description="Most analyses running or queued, for each worker."
    )
    max_body: int = Field(64 * 2**20, ge=1024, description="Most bytes in a scan or an upload.")
    max_series: int = Field(
        16_000, ge=0, le=800_000, description="Most series of single sessions in /metrics; 8 each."
    )
    patience: float = Field(
        10, gt=0, description="Seconds that a request or its answer may stall before it is dropped."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="Least severe log line to write."
    )

    @property
    def allowed_origins(self) -> list[str]:
        return [origin.rstrip("/") for origin in self.origins.replace(",", " ").split()]
