"""The flags that put documents in groups, periods and clusters."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from dask_gpulda.cli import values
from dask_gpulda.cli.groups import flag
from dask_gpulda.errors import InputError

Dates = Annotated[str | None, flag("A column of dates, for shares over time.", metavar="COLUMN")]
DateFormat = Annotated[
    str | None, flag("For dates not like 2024-01-31, as in %d/%m/%Y.", metavar="FORMAT")
]
Cluster = Annotated[
    str | None,
    flag("Documents that share this column's value are not independent.", metavar="COLUMN"),
]


@dataclass(frozen=True)
class GroupsAndDates:
    """What `LDA.shares_by` and its like group by."""

    groups: Annotated[
        list[str] | None, flag("A column to group by. Repeatable.", metavar="COLUMN")
    ] = None
    dates: Dates = None
    period: Annotated[
        Literal["day", "week", "month", "quarter", "year", "decade"] | None,
        flag("What --dates are grouped by: month."),
    ] = None
    date_format: DateFormat = None

    @property
    def columns(self) -> list[str]:
        return values.distinct([self.dates, *(self.groups or [])])

    def arguments(self, required: bool = True) -> dict[str, Any]:
        if self.dates is not None:
            period = self.period or "month"
            return {"groups": self.columns, "period": period, "date_format": self.date_format}
        if self.period or self.date_format:
            raise InputError("--period and --date-format need --dates COLUMN")
        if required and not self.groups:
            raise InputError("this command needs --groups COLUMN, --dates COLUMN or both")
        return {"groups": self.columns or None}
