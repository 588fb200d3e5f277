"""How a predictor has been doing lately."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from pydantic import BaseModel, ConfigDict, Field

from phasewatch.prediction import mixing
from phasewatch.prediction.ensemble import Ensemble
from phasewatch.signals.names import ChannelKind, Columns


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
    kind: ChannelKind = Field("analog", description="A counter's gains are those of its rate.")
    companions: list[str] = Field([], description="The other columns that its prediction reads.")


class Report(Gains):
    """Running prediction gains in dB: each channel's, and their mean."""

    channels: list[ChannelReport] = Field([], description="Each channel by itself.")


def report(ensemble: Ensemble, columns: Columns, kinds: Sequence[ChannelKind]) -> Report:
    mixes, names, panel = ensemble.channels["mix"], list(ensemble.layout.members), ensemble.panel
    size, order = len(names), columns.inputs + columns.watched
    gains, restarts = mixing.gains(mixes["losses"]), mixes["restarts"][:, :size].tolist()
    weights = mixes["mixer"]["weights"][:, :size].tolist()
    channels = []
    for i, channel in enumerate(columns.watched):
        shares = weights[i] if any(weights[i]) else [1 / size] * size  # no sample yet
        members = [
            MemberReport(name=name, gain=gain, weight=share, restarts=count)
            for name, gain, share, count in zip(names, gains[i], shares, restarts[i], strict=False)
        ]
        mixed = gains[i][mixing.MIX]
        channels.append(
            ChannelReport(
                name=channel,
                kind=kinds[i],
                gain=mixed + panel.gain(i) if panel and mixed is not None else mixed,
                baseline_gain=gains[i][mixing.BASELINE],
                restarts=sum(restarts[i]),
                members=members,
                companions=[order[column] for column in panel.read_by(i)] if panel else [],
            )
        )
    return _combined(channels)


def _combined(channels: list[ChannelReport]) -> Report:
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
