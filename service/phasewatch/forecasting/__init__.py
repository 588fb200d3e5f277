"""What follows the one-step models: cycles, intervals, and forecasts of many steps."""
