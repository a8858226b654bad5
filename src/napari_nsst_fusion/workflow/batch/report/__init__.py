"""A batch's contact sheet: one HTML file that needs no other."""

from .page import is_report, report_page
from .paths import without_folders
from .summary import summary_of

__all__ = ['is_report', 'report_page', 'summary_of', 'without_folders']
