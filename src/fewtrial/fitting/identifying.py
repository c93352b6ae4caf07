"""`ft.identify`: from logs to a model. `ft.fit` takes the same way."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fewtrial.fitting import diagnosis, thinning
from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs import record as logged
from fewtrial.logs.columns import Columns, Name, Names
from fewtrial.logs.sampling.resampling import Steps
from fewtrial.logs.sampling.smoothing import SMOOTHING
from fewtrial.models.angles import Embedding
from fewtrial.models.codes import ActionCodes
from fewtrial.models.comparison import record_of
from fewtrial.models.identification import identified
from fewtrial.models.linear import Slopes
from fewtrial.models.model import Model
from fewtrial.models.responses import gain_doubts, responses
from fewtrial.options import optional_seed
from fewtrial.signals import Signals

_GLANCE = 32_000  # steps, for a first look
_CLEAR = 0.1  # the doubt in an effect, as a share of it, up to which a first look is believed
_FEWEST_COARSE = 200  # steps, for a look at a longer period


class Pacing(NamedTuple):
    """Steps to a response, and steps of dead time: how many are too many, and how many to aim for then."""

    most: tuple[float, float]
    aim: tuple[float, float]


FOR_MODEL, FOR_CONTROL = Pacing((1500, 60), (150, 25)), Pacing((60, 25), (25, 12))


def identify(
    logs: Any,
    *,
    state: Names,
    action: Names,
    period: float | None = None,
    disturbances: Names = (),
    angles: Names | Mapping[str, float | None] = (),
    time: Name | None = "time",
    time_unit: str | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    header: Names = (),
    episode: Name | None = None,
    failure: Name | None = None,
    seed: int | None = 0,
) -> Model:
    """Find the equations of a plant, with their lags and dead times, from recorded data.

    Args:
        logs: A file (text, a workbook or Parquet), a data frame or a dict of arrays, or a list of them.
        state, action: Names of the measured columns, and of those that drive them. An action holds from its
            row's time until the next row's.
        period: The seconds that one step of the model takes. The default is the logs' own interval, or a
            multiple of it if the plant is far slower than that.
        disturbances: Measured inputs that a controller could not move.

    The other options say how to read the logs, as for `ft.fit`.
    """
    columns = Columns.checked(
        state,
        action,
        disturbances=disturbances,
        angles=angles,
        time=time,
        episode=episode,
        failure=failure,
        time_unit=time_unit,
        time_format=time_format,
        decimal=decimal,
        header=header,
    )
    rng = np.random.default_rng(optional_seed(seed))
    record = sampled(logged.read(logs, columns, period), period, FOR_MODEL, SMOOTHING)
    codes = ActionCodes.of(*record.action_range.T)
    steps = usable(record, record.steps, codes)
    model = modelled(record.signals, codes, steps, rng)
    for caution in dict.fromkeys(record.tally.warnings + diagnosis.check_effects(model)):
        warnings.warn(caution, stacklevel=2)
    return model


def _fitted(
    signals: Signals, codes: ActionCodes, steps: Steps, rng: np.random.Generator, effort: str
) -> Model:
    raw, setpoints = record_of(steps), len(signals.columns("setpoint"))
    features = Embedding(signals).features(np.pad(raw.measured, ((0, 0), (0, setpoints))))
    return identified(signals, codes, replace(raw, measured=features), rng, effort, lagging=True)


def _glance(record: logged.Record, steps: Steps, codes: ActionCodes) -> Model:
    diagnosis.check_variation(steps, record.signals)
    steps = steps.take(thinning.varied_steps(steps, _GLANCE))
    return _fitted(record.signals, codes, steps, np.random.default_rng(0), "quick")


def _time_scales(logs: logged.Logs, record: logged.Record, smoothing: float) -> Array:
    """The record's steps to the quickest response, and to the end of the longest dead time.

    A dead time beyond a model's reach leaves the effect in doubt. A look at a longer period then shows it.
    """
    assert record.signals.period
    looks = []
    for factor in (1, 10, 100):
        coarse = record if factor == 1 else logs.resample(record.signals.period * factor, smoothing)
        model = _glance(coarse, coarse.steps, ActionCodes.of(*record.action_range.T))
        found = responses(Slopes.typical(model.dynamics))
        quickest = min((each.quickness for each in found), default=0)
        looks.append(factor * np.array([quickest, max((each.dead_time for each in found), default=0)]))
        if min(gain_doubts(model).values(), default=np.inf) < _CLEAR:
            return looks[-1]
        runs = np.diff(record_of(coarse.steps).bounds)
        if np.median(np.repeat(runs, runs)) < 10 * _FEWEST_COARSE:  # the run that a typical row is in
            break
    return looks[0]


def sampled(logs: logged.Logs, period: float | None, pacing: Pacing, smoothing: float) -> logged.Record:
    """At the given period, or else at 1, 2 or 5 times a power of ten of the logs' interval, to suit the dynamics."""
    record = logs.resample(period, smoothing)
    for _ in range(3 if period is None and logs.signals.period else 0):
        sizes = _time_scales(logs, record, smoothing)
        factor = min((sizes / pacing.aim).max(), len(record.steps.state) / 200)
        if np.all(sizes <= pacing.most) or factor < 2:
            break
        assert logs.signals.period and record.signals.period
        rows = factor * record.signals.period / logs.signals.period
        power = 10 ** math.floor(math.log10(rows))
        record = logs.resample(
            logs.signals.period * power * max(k for k in (1, 2, 5) if k * power <= rows), smoothing
        )
    return record


def usable(record: logged.Record, steps: Steps, codes: ActionCodes) -> Steps:
    """The steps to fit, with the others counted in the record's tally.

    Only where the present state tells all can a step be judged alone. A plant with lags looks still throughout a
    dead time, and pushed at the end of it.
    """
    steps = thinning.without(
        steps, ~thinning.varied_steps(steps, thinning.MOST_STEPS), "surplus", record.tally
    )
    dynamics = _glance(record, steps, codes).dynamics
    if dynamics.has_lags:
        return steps
    moving = steps.take(~thinning.standstills(steps))
    examined = moving.take(thinning.varied_steps(moving, thinning.EXAMINED))
    record.tally.warnings += diagnosis.check_excitation(examined, record.signals)
    return steps if dynamics.hidden else thinning.cleaned(steps, record.signals.turns, record.tally)


def modelled(signals: Signals, codes: ActionCodes, steps: Steps, rng: np.random.Generator) -> Model:
    """`signals` may end in setpoints, which the steps lack. Sensors get back the noise that smoothing took."""
    model = _fitted(signals, codes, steps, rng, "thorough")
    equations, embedding, size = model.dynamics, model.embedding, steps.state.shape[1]
    some = slice(None, None, 1 + len(steps.state) // 20_000)
    spread = 1.48 * np.median(np.abs(steps.logged_state[some] - steps.state[some]), axis=0)
    removed = np.zeros(embedding.size)
    removed[embedding.column[:size]] = (spread * embedding.radians[:size]) ** 2
    sensors = equations.sensors + (removed / model.coordinates.scale**2)[equations.frame.channels[:, 0]]
    return replace(model, dynamics=replace(equations, sensors=sensors))
