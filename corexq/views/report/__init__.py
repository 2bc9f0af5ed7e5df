"""One offline HTML page about a fitted model."""

from corexq.views.report.findings import Findings, Sample
from corexq.views.report.page import summary_html, write_report

__all__ = ["Findings", "Sample", "summary_html", "write_report"]
