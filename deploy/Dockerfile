# From the root of the repository: docker build -f deploy/Dockerfile -t shoal .
FROM python:3.14-slim

WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY shoal shoal
RUN pip install --no-cache-dir ".[avro,protobuf,cluster]" bokeh \
    && useradd --uid 10001 --create-home --home-dir /var/lib/shoal shoal
COPY deploy/config.yaml /etc/shoal/config.yaml

# Kernels are compiled for the processor that runs them, so their cache lives in the volume.
ENV NUMBA_CACHE_DIR=/var/lib/shoal/kernels
USER 10001
WORKDIR /var/lib/shoal
VOLUME /var/lib/shoal
EXPOSE 9464
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz')"]
ENTRYPOINT ["shoal"]
CMD ["run", "/etc/shoal/config.yaml"]
