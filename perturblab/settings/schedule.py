"""Settings of the Prefect server, its schedules and the flow."""

import re
from datetime import UTC, datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from perturblab.settings.base import Section


def _check_cron(expression: str) -> str:
    """Prefect runs the schedule by another library. Only what both read alike is taken."""
    if len(expression.split()) == 6:
        raise ValueError("expected five fields (minute, hour, day, month, weekday); programs differ on a sixth")
    if re.search(r"\dL|LW", expression, re.IGNORECASE):
        raise ValueError("Prefect does not read LW, nor a weekday followed by L")
    try:
        CronSim(expression, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f"not a cron expression: {error}") from None
    return expression


Cron = Annotated[str, AfterValidator(_check_cron)]


class ScheduleSettings(Section):
    news: Cron | None = "0 6 * * *"
    full: Cron | None = "0 2 * * 0"
    timezone: ZoneInfo = ZoneInfo("UTC")
    port: int = Field(default=4200, ge=1, le=65535)
    jobs: PositiveInt = 1
    retries: NonNegativeInt = 1
    cluster_cores: PositiveInt = 2
    cluster_gpus: NonNegativeInt = 0
