"""How a predictor has been doing lately."""

from collections.abc import Iterable
from statistics import fmean

from pydantic import BaseModel, ConfigDict, Field


class MemberReport(BaseModel):
    """One of the models that a predictor mixes."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    name: str = Field(description="The member's name, unique within the predictor.")
    gain: float | None = Field(description="Its running prediction gain in dB; null if undefined.")
    weight: float = Field(description="Its share of the mix. The shares add up to 1.")
    restarts: int = Field(description="Times that it diverged and was restarted.")


class Gains(BaseModel):
    """Running prediction gains: the signal's variance over the mean squared error, in dB."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    gain: float | None = Field(description="The predictor's gain; null while undefined.")
    baseline_gain: float | None = Field(description="The gain of repeating the last value.")
    restarts: int = Field(description="Restarts of all members together.")
    members: list[MemberReport] = Field(description="The models in the mix.")


class ChannelReport(Gains):
    """How one channel has been predicted."""

    name: str = Field(description="The channel's name.")


class Report(Gains):
    """Running prediction gains in dB: each channel's, and their mean."""

    channels: list[ChannelReport] = Field([], description="Each channel by itself.")


def combined(channels: list[ChannelReport]) -> Report:
    """The mean gains and weights of the channels, and the sum of their restarts."""
    members = [
        MemberReport(
            name=same[0].name,
            gain=_mean(member.gain for member in same),
            weight=fmean(member.weight for member in same),
            restarts=sum(member.restarts for member in same),
        )
        for same in zip(*(channel.members for channel in channels), strict=True)
    ]
    return Report(
        gain=_mean(channel.gain for channel in channels),
        baseline_gain=_mean(channel.baseline_gain for channel in channels),
        restarts=sum(channel.restarts for channel in channels),
        members=members,
        channels=channels,
    )


def _mean(gains: Iterable[float | None]) -> float | None:
    known = [gain for gain in gains if gain is not None]
    return fmean(known) if known else None
