"""report.html: one offline page with the outlines and calipers on the scans."""

from busnet.pipeline.report.page import Case, Tally, review_order, write_report
from busnet.pipeline.report.views import View, draw_views

__all__ = ["Case", "Tally", "View", "draw_views", "review_order", "write_report"]
