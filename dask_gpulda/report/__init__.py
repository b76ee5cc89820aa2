"""A model as HTML: the report page and the notebook summary."""

from dask_gpulda.report.contents import Findings
from dask_gpulda.report.page import render_report, render_summary

__all__ = ["Findings", "render_report", "render_summary"]
