"""Offline HTML about a fitted model: the report, and its parts for a notebook."""

from corexq.views.report.notebook import Explorer, explorer_of, summary_html
from corexq.views.report.page import write_report

__all__ = ["Explorer", "explorer_of", "summary_html", "write_report"]
