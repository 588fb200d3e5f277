"""Prometheus metrics. With several workers, each value is summed over them."""

import re
from collections.abc import Container, Mapping

from prometheus_client import Counter, Gauge, Histogram

SAMPLES = Counter("phasewatch_samples", "Samples taken and stored.")
WINDOWS = Counter("phasewatch_windows", "Windows judged by monitors.", ["verdict"])
WINDOW_FAILURES = Counter("phasewatch_window_failures", "Windows whose analysis failed.")
EVENTS = Counter("phasewatch_drift_events", "Drift events raised in sessions.", ["kind"])
REFUSALS = Counter("phasewatch_refusals", "Requests and frames refused.", ["code"])
STORE_FAILURES = Counter("phasewatch_store_failures", "Failed calls to the store.")
COMMITS = Histogram("phasewatch_commit_seconds", "Time to commit a batch of samples.")
REQUESTS = Histogram("phasewatch_request_seconds", "Time to answer a request.", ["route", "status"])
LOADED = Gauge("phasewatch_sessions_loaded", "Sessions in memory.", multiprocess_mode="livesum")
SOCKETS = Gauge("phasewatch_sockets", "Open sockets.", multiprocess_mode="livesum")
ANALYSES = Gauge("phasewatch_analyses", "Analyses running or queued.", multiprocess_mode="livesum")

ROWS = Counter("phasewatch_rows", "Rows that connectors brought.", ["source", "outcome"])
PASSED_OVER = Counter("phasewatch_fields_passed_over", "Fields with no number.", ["source"])
BAD_MESSAGES = Counter("phasewatch_bad_messages", "Lines and messages not taken.", ["source"])
BROKERS = Gauge("phasewatch_mqtt_connected", "Subscriptions held.", multiprocess_mode="livesum")
NOTIFICATIONS = Counter("phasewatch_notifications", "Attempts to notify.", ["target", "outcome"])
WEBHOOKS = Counter("phasewatch_webhook_attempts", "Webhook deliveries tried.", ["outcome"])


def label_names(labels: Mapping[str, str], taken: Container[str]) -> dict[str, str]:
    """A session's labels as Prometheus and Alertmanager can take them, beside our own.

    A name that underscores would wipe out, or merge with another, is escaped as Prometheus does.
    """
    plain = {name: re.sub(r"\W", "_", name, flags=re.ASCII) for name in labels}
    for name, new in plain.items():
        plain[name] = new if new[0].isalpha() and new not in taken else f"label_{new}"
    uses = list(plain.values()).count
    clear = {n for n, new in plain.items() if n == new or (n.isascii() and uses(new) == 1)}
    return {plain[name] if name in clear else _escaped(name): text for name, text in labels.items()}


def _escaped(name: str) -> str:
    return "U__" + re.sub(r"\W", lambda m: f"_{ord(m[0]):x}_", name.replace("_", "__"), flags=re.A)
