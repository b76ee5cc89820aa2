"""Plain arrays to HTML: the report page and the notebook summary."""

from dask_gpulda.report.page import Document, render_page, render_summary

__all__ = ["Document", "render_page", "render_summary"]
