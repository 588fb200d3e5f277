"""Kinds of channel."""

from typing import Literal

Kind = Literal["analog", "counter", "angle", "state", "bounded", "slow", "on_change"]
