"""Random copies of a series that obey a null hypothesis."""
