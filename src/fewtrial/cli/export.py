"""`fewtrial export`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fewtrial as ft
from fewtrial.cli import flags
from fewtrial.cli.output import Output


def export(
    file: flags.AgentFile,
    /,
    *,
    out: Path,
    name: str | None = None,
    safe_action: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    force: bool = False,
    json: flags.Json = False,
) -> Output:
    """Write a saved Planner, IBRL3 or IGMNQ as one C header.

    Args:
        out: The header, such as pendulum.h.
        name: Begins each C name, as in pendulum_act. The default is made from the header's name.
        safe_action: What a broken observation gives, such as 0,0. Needed unless 0 is within the limits.
        force: Export a Planner even though its verdict fails.
    """
    flags.require_distinct(out, file)
    safe = None if safe_action is None else flags.number_list(safe_action)
    report = ft.export_c(flags.load_agent(file), out, name=name, safe_action=safe, force=force)
    return Output(asdict(report), str(report))
