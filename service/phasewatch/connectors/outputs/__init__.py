"""Targets that alarms are carried to, through the outbox."""
