"""Matplotlib figures. Those of a recording's alarms and windows are in `monitor.plots`."""
