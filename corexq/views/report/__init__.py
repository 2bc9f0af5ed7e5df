"""One offline HTML page about a fitted model."""

from corexq.views.report.page import summary_html, write_report

__all__ = ["summary_html", "write_report"]
