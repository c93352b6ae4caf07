"""`ft.export_c`: names, limits and tables, put together by the templates."""

import re
import textwrap
import unicodedata
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

import fewtrial
from fewtrial import archive
from fewtrial.agents.base import Agent
from fewtrial.agents.planner.agent import Planner
from fewtrial.agents.planner.verdict import Verdict
from fewtrial.export import syntax, tables, vectors
from fewtrial.kernels.compiler.jit import Array
from fewtrial.rig.limits import action_limits, observation_limits, per_entry, rounded_inwards, safe_vector
from fewtrial.signals import Signal, labels

MAX_TABLE_BYTES = 2**24
_AVR_TOTAL_BYTES = 60_000  # what 16-bit addresses reach, less room for the self-test and a sketch


@dataclass(frozen=True)
class ExportReport:
    """The header that was written, and its size on a 32-bit chip. Code and libm's functions come on top."""

    path: Path
    name: str  # which begins each of its C names
    table_bytes: int  # constants, in flash
    state_bytes: int  # RAM between two actions
    fits_avr: bool  # whether an AVR with enough flash can address the tables
    actions: list[str]  # the name of each entry of the action, for the three lists below
    low: list[float]
    high: list[float]
    safe_action: list[float]  # what a broken observation gives
    observation_limits: list[str]  # in words; a reading beyond them gives the safe action too
    verdict: Verdict | None  # only a Planner has one

    def limits(self, entry: int) -> str:
        return f"from {self.low[entry]:g} to {self.high[entry]:g}; safe action {self.safe_action[entry]:g}"

    def __str__(self) -> str:
        lines = [
            f"Wrote {self.path}, with {self.name}_reset, {self.name}_act and {self.name}_self_test.",
            *(f"{label}: {self.limits(i)}." for i, label in enumerate(self.actions)),
            "A broken observation gives the safe action. Check that it leaves your machine at rest.",
            *(f"It is also given unless {each}." for each in self.observation_limits),
            f"Size: {self.table_bytes:,} bytes of tables and {self.state_bytes:,} of state, besides the code.",
        ]
        if self.verdict is not None:
            lines.append("Verdict: passed." if self.verdict else str(self.verdict))
        return "\n".join(lines if self.fits_avr else [*lines, "That is too large for an AVR."])


def export_c(
    agent: Agent,
    path: archive.PathLike,
    *,
    name: str | None = None,
    safe_action: Any = None,
    force: bool = False,
) -> ExportReport:
    """Write an agent's best policy as one C99 header, with scaling, angles, memory and limits inside.

    Args:
        name: Begins each C name, as in `pendulum_act`. The default is made from the file's name.
        safe_action: What a broken observation gives: an action within the limits, or 0. The default is
            `agent.safe_action`, or else 0, but only where that lies within the limits.
        force: Export a Planner even though its verdict fails. The header then says so.
    """
    name = _identifier(Path(path).stem if name is None else name)
    learner, features = tables.learner(agent, name)
    memory, screen = tables.memory(agent), tables.screen(agent)
    sizes = [4 * table.size for part in (learner, memory, screen) for table in part.tables.values()]
    size = sum(sizes)
    if size > MAX_TABLE_BYTES:
        raise ValueError(f"The tables would take {size:,} bytes; the limit is {MAX_TABLE_BYTES:,}")
    verdict = agent.verdict() if isinstance(agent, Planner) else None
    if verdict is not None and not (verdict or force):
        reasons = "".join(f"\n- {reason}" for reason in verdict.reasons)
        raise ValueError(
            f"This Planner's verdict fails, so it is not exported.{reasons}\n"
            "To export it all the same, give force=True (--force)."
        )
    (inputs, sources, categories), signals = _inputs(agent), agent.signals
    low, high = rounded_inwards(agent.actions.low, agent.actions.high, np.float32)
    least, most = rounded_inwards(*action_limits(agent), np.float32)
    safe = _safe_action(agent, agent.safe_action if safe_action is None else safe_action, least, most)
    report = ExportReport(
        Path(path),
        name,
        table_bytes=size,
        state_bytes=12 + 4 * (memory.constants["floats"] + agent.observations.size + learner.floats),
        fits_avr=max(sizes) <= tables.AVR_TABLE_BYTES and size <= _AVR_TOTAL_BYTES,
        actions=_comments(labels(signals.actions)),
        low=least.tolist(),
        high=most.tolist(),
        safe_action=safe.tolist(),
        observation_limits=[
            f"{_comments([signals.observations[j].label])[0]} is {_range(signals.observations[j])}"
            for j in observation_limits(agent)
        ],
        verdict=verdict,
    )
    tested, expected = vectors.episode(
        agent, _one_category_each(agent, features), np.isfinite(categories), safe
    )
    text = (
        _environment()
        .get_template("header.h.jinja")
        .render(
            name=name,
            version=fewtrial.__version__,
            report=report,
            verdict=[] if verdict is None else _paragraphs(str(verdict)),
            agent=agent,
            learner=learner,
            memory=memory,
            screen=screen,
            sources=sources,
            inputs=_comments(labels(signals.observations) if len(inputs) == len(sources) else inputs),
            roles=[_role(signals.observations[j]) for j in np.searchsorted(sources, range(len(inputs)))],
            limits=observation_limits(agent),
            outputs=report.actions,
            turns=signals.turns,
            period=signals.period,
            columns=[
                (int(i), None if np.isnan(value) else value)
                for i, value in zip(sources, categories, strict=True)
            ],
            low=low,
            high=high,
            least=least,
            most=most,
            safe=safe,
            tested=(tested * np.nan_to_num(categories, nan=1)) @ np.eye(len(inputs))[sources],
            expected=expected,
            tolerance=np.minimum(vectors.TOLERANCE * (high - low), 0.5 if agent.actions.integer else np.inf)
            + 2e-7 * np.abs(high),
        )
    )
    with archive.replacing(path) as file:
        file.write(text.encode("ascii"))
    return report


def _safe_action(agent: Agent, given: Any, low: Array, high: Array) -> Array:
    """The nearest limit is no default: it is full speed for a servo, and keeps a heater on."""
    actions = agent.actions
    if given is None:
        for i in np.flatnonzero((low > 0) | (high < 0)):
            raise ValueError(
                f"{agent.signals.actions[i].label} runs from {low[i]:g} to {high[i]:g}, which leaves out 0. "
                "Give safe_action (--safe-action): the action that leaves the machine at rest, for when a "
                "sensor breaks."
            )
        given = 0
    safe = per_entry(actions, "safe_action", given)
    off = (safe == 0) & (not actions.categorical)  # a log's range may well leave out "off"
    safe_vector(actions, np.where(off, actions.low, safe).tolist() if off.any() else given)
    return np.where(off, 0.0, np.clip(safe, *rounded_inwards(actions.low, actions.high, np.float32)))


def _ascii(text: Any) -> str:
    return unicodedata.normalize("NFKD", str(text)).encode("ascii", "ignore").decode()


def _identifier(text: str) -> str:
    name = "_".join(re.findall("[A-Za-z0-9]+", _ascii(text)))
    return name if name[:1].isalpha() else f"controller_{name}".rstrip("_")


def _harmless(text: str) -> str:
    """Without stars, question marks and backslashes, no text can end or extend a comment."""
    return re.sub(r"[^\w .,;()\[\]/^%+=:'-]+", " ", _ascii(text))


def _comments(names: list[str]) -> list[str]:
    return [_harmless(name)[:80].strip() for name in names]


def _paragraphs(text: str) -> list[str]:
    """Lines for a comment."""
    return [
        line
        for each in text.splitlines()
        for line in textwrap.wrap(_harmless(each), 110, subsequent_indent="  ")
    ]


def _range(signal: Signal) -> str:
    if signal.low is None or signal.high is None:
        return f"at most {signal.high:g}" if signal.low is None else f"at least {signal.low:g}"
    return f"from {signal.low:g} to {signal.high:g}"


def _role(signal: Signal) -> str:
    """What the header's first comment says after an observation's name."""
    bounded = signal.low is not None or signal.high is not None
    if signal.role == "measured":
        return f", limit: {_range(signal)}" if bounded else ""
    role = ", a setpoint" if signal.role == "setpoint" else ", a measured disturbance"
    return f"{role}; known range: {_range(signal)}" if bounded else role


def _inputs(agent: Agent) -> tuple[list[str], Array, Array]:
    """The values that C is given; for each of the agent's columns, which of them it comes from, and the
    category that it stands for, or NaN."""
    parts = [re.fullmatch(r"(?s)(.*?)(?:=(-?\d+))?", name).groups("nan") for name in agent.observations.names]  # type: ignore[union-attr]
    inputs = list(dict.fromkeys(source for source, _ in parts))
    return (
        inputs,
        np.array([inputs.index(source) for source, _ in parts]),
        np.array([float(v) for _, v in parts]),
    )


def _one_category_each(agent: Agent, features: Array) -> Array:
    """Rows of features in which each category is whole, which a mixture's means are not."""
    _, sources, categories = _inputs(agent)
    place = np.arange(len(sources)) + np.searchsorted(agent.angles, np.arange(len(sources)))
    features = features.copy()
    for source in np.unique(sources[np.isfinite(categories)]):
        group = place[sources == source]
        features[:, group] = np.eye(len(group))[features[:, group].argmax(axis=1)]
    return features


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fewtrial.export"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"literal": syntax.literal, "table": syntax.table}
    return environment
