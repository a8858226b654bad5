"""A batch's contact sheet: one HTML file that needs no other."""
