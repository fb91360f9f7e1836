"""Analyses that read only the views: comparisons, findings, the report and the timeline."""
