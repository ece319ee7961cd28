"""One self-contained HTML page about a fit."""

from logitkit.report.page import write_report

__all__ = ["write_report"]
