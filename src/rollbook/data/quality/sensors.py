"""Find a single channel that misbehaves in one episode: it spikes, or it is dead."""

from collections.abc import Iterator

import numpy as np

from rollbook.core.episode import Array
from rollbook.data.findings import Finding
from rollbook.data.quality.calibration import Calibration
from rollbook.data.quality.peers import Peers, worst_channels
from rollbook.data.quality.series import quantile

_SPIKE_STRIDES = 3.0  # times the largest ordinary change in one step
_SPIKE_USUAL = 4.0  # times the largest spike of a usual episode
_LEAST_SPIKE = 0.2  # spreads
_DEAD_TRAVEL = 0.02  # of how far the channel travels in nearly all other episodes
_HELD_USUAL = 4.0  # times the share of an episode for which the channel is held in most
_LEAST_HELD_SHARE, _LEAST_HELD_STEPS = 0.25, 10


def check_spikes(peers: Peers) -> Iterator[Finding]:
    """Find a value that leaves its course and returns within three steps."""
    strides = np.maximum(peers["stride"], quantile(peers["stride"], 0.5))
    usual = quantile(peers["spike"], 0.6) if len(peers) > 1 else 1.5 * strides
    limits = np.maximum(_SPIKE_STRIDES * strides, _SPIKE_USUAL * usual)
    limits = limits.clip(min=_least_spikes(peers.calibration))
    # A jump at either end may be a new command, or among few episodes the usual way to begin.
    can_tell = (peers["spike_at"] > 0) & (peers["spike_at"] < peers["steps"][:, None] - 2)
    can_tell |= peers.are_many & ~peers.calibration.is_action
    for row, channel in worst_channels(can_tell * peers["spike"] / limits):
        size, stride = (
            each[row, channel] * peers.calibration.scale[channel]
            for each in (peers["spike"], strides)
        )
        message = (
            f"{{}} jumps by {size:.3g} and back; a quick motion changes it by {stride:.3g} a step"
        )
        step, value = peers["spike_at"][row, channel], peers["spike"][row, channel]
        yield peers.warning("spike", message, row, step, channel, value)


def _least_spikes(calibration: Calibration) -> Array:
    """Give the size below which nothing counts as a spike, (C,), in each channel's spreads."""
    least = np.full(len(calibration.scale), _LEAST_SPIKE)
    if len(calibration.moving):  # an observation that rests has next to no spread of its own
        rests = ~calibration.is_action
        rests[calibration.moving] = False
        usual = np.median(calibration.scale[calibration.moving])
        least[rests] *= (usual / calibration.scale[rests]).clip(min=1)
    return np.asarray(least + calibration.switch_range)


def check_dead_channels(peers: Peers) -> Iterator[Finding]:
    """Find a channel that stands still while the robot moves, although in the others it varies."""
    if len(peers) < 2:
        return
    held, travel = peers["held"], peers["travel"]
    moving_steps = peers["moving_steps"].clip(min=1)[:, None]
    shares, usual_rest = held / moving_steps, quantile(peers["resting"] / moving_steps, 0.5)
    times = _HELD_USUAL if peers.are_many else 3 * _HELD_USUAL
    limits = np.maximum(times * quantile(shares, 0.8), 2 * usual_rest).clip(min=_LEAST_HELD_SHARE)
    is_stuck = (shares > limits) & (held >= _LEAST_HELD_STEPS)
    # The travel that nearly all reach. A channel that often rests may well do so throughout.
    often_rests = quantile(shares, 0.5) > _LEAST_HELD_SHARE
    usual_travel = -np.where(often_rests, quantile(-travel, 0.9), quantile(-travel, 0.75))
    # Nearly flat will do where all travel about as far, since such a sensor may still have noise.
    is_steady = peers.are_many & (usual_travel > 0.5 * quantile(travel, 0.75))
    is_flat = (travel + peers["spike"] <= is_steady * _DEAD_TRAVEL * usual_travel) & (
        usual_travel > 0.05
    )
    # An aborted episode may have ended before such a channel's turn, as that of a gripper.
    had_its_turn = peers.are_many & (peers["steps"] > 0.5 * np.median(peers["steps"]))
    is_flat &= (peers["moving_steps"][:, None] > 0) & (had_its_turn[:, None] | ~often_rests)
    for row, channel in worst_channels(2 * is_flat + 2 * is_stuck * shares + is_stuck):
        if is_flat[row, channel]:
            usual = np.median(travel[:, channel]) * peers.calibration.scale[channel]
            message = f"{{}} stays at {peers['end'][row, channel]:.4g} throughout"
            message += f"; in a usual episode it moves by {usual:.3g}"
            step, share = 0, 1.0
        else:
            message = f"{{}} keeps one value for {held[row, channel]} steps while the robot moves"
            message += f"; in a usual episode, for {np.median(held[:, channel]):.0f} at most"
            step, share = peers["held_at"][row, channel], shares[row, channel]
        if others := int((is_flat | is_stuck)[row].sum()) - 1:
            message += f". Likewise {others} more"
        yield peers.warning("dead_channel", message, row, step, channel, share)
