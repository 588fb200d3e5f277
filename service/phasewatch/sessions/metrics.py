"""Prometheus metrics. With several workers, each value is summed over them."""

from prometheus_client import Counter, Gauge, Histogram

SAMPLES = Counter("phasewatch_samples", "Samples taken and stored.")
WINDOWS = Counter("phasewatch_windows", "Windows judged by monitors.", ["verdict"])
WINDOW_FAILURES = Counter("phasewatch_window_failures", "Windows whose analysis failed.")
EVENTS = Counter("phasewatch_drift_events", "Drift events raised in sessions.", ["kind"])
REFUSALS = Counter("phasewatch_refusals", "Requests and frames refused.", ["code"])
STORE_FAILURES = Counter("phasewatch_store_failures", "Failed calls to the store.")
WEBHOOKS = Counter("phasewatch_webhook_attempts", "Webhook deliveries tried.", ["outcome"])
COMMITS = Histogram("phasewatch_commit_seconds", "Time to commit a batch of samples.")
REQUESTS = Histogram("phasewatch_request_seconds", "Time to answer a request.", ["route", "status"])
LOADED = Gauge("phasewatch_sessions_loaded", "Sessions in memory.", multiprocess_mode="livesum")
SOCKETS = Gauge("phasewatch_sockets", "Open sockets.", multiprocess_mode="livesum")
ANALYSES = Gauge("phasewatch_analyses", "Analyses running or queued.", multiprocess_mode="livesum")
