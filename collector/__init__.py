"""Builds, loads and times engines, and appends the measurements to a Parquet store."""

__version__ = "0.2.0"
