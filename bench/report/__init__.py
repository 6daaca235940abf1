"""Turns measurements into the tables and the chart of the manual."""
