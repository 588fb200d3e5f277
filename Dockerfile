# Any image with Python 3.11 or later and its venv module will do.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
ARG EXTRAS=postgres,mqtt,notify,formats,plot
RUN python3 -m venv /opt/phasewatch
COPY . /src
RUN /opt/phasewatch/bin/pip install --no-cache-dir -c /src/constraints.txt "/src[${EXTRAS}]"

FROM ${BASE}
COPY --from=build /opt/phasewatch /opt/phasewatch
# Numba needs a writable cache, so the kernels live on the volume and compile on its first use.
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
# The first start compiles for minutes on a small machine, where replicas share the cores.
HEALTHCHECK --interval=10s --timeout=5s --start-period=15m \
    CMD ["python3", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('PHASEWATCH_PORT', 8000))); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["phasewatch"]
CMD ["serve"]
