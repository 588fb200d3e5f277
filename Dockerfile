# Any image with Python 3.11 or later and its venv module will do.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
ARG EXTRAS=postgres,mqtt,notify,formats,plot
RUN python3 -m venv /opt/phasewatch
COPY . /src
RUN /opt/phasewatch/bin/pip install --no-cache-dir -c /src/constraints.txt "/src[${EXTRAS}]"
# Runs a command with kernels that suit every processor like this one: x86-64 with AVX2, or ARM64.
# On any other, Numba compiles its own at the first start.
RUN printf '%s\n' '#!/bin/sh' \
    'if [ "$(uname -m)" = aarch64 ]; then portable=generic' \
    'elif ld.so --help 2>&1 | grep -q "x86-64-v3 (supported"; then portable=x86-64-v3; fi' \
    '[ -n "$portable" ] && [ -z "$NUMBA_CPU_NAME" ] && export NUMBA_CPU_NAME="$portable" NUMBA_CPU_FEATURES=' \
    'exec "$@"' > /opt/phasewatch/bin/portably \
    && chmod +x /opt/phasewatch/bin/portably
RUN /opt/phasewatch/bin/portably /opt/phasewatch/bin/python -c \
    "from phasewatch.api.warming import warm_up; warm_up()"

FROM ${BASE}
COPY --from=build /opt/phasewatch /opt/phasewatch
# Kernels that the image does not have for this processor are compiled onto the volume.
# Large bodies wait there too, since /tmp may be read-only or held in memory.
ENV PATH=/opt/phasewatch/bin:$PATH \
    PHASEWATCH_HOST=0.0.0.0 \
    PHASEWATCH_STORE=sqlite:////data/phasewatch.db \
    NUMBA_CACHE_DIR=/data/kernels \
    TMPDIR=/data \
    HOME=/data
RUN install -d -o 10001 -g 10001 /data
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# A start that must compile takes minutes on a small machine. Any other is healthy within seconds.
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m \
    CMD ["python3", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('PHASEWATCH_PORT', 8000))); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["portably", "phasewatch"]
CMD ["serve"]
