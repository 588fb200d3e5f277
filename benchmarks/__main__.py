"""Times every feature through every interface, one benchmark after another."""

import subprocess
import sys

TIMINGS = """
prediction_speed
analysis_speed
research --only speed
alarms
files
service
clients
load
start
growth
cost
fairness
plant
"""

for command in TIMINGS.strip().splitlines():
    print(f"\n## python -m benchmarks.{command}\n", flush=True)
    subprocess.run([sys.executable, "-m", *f"benchmarks.{command}".split()], check=True)
