# From the repository's root: docker build -f deploy/Dockerfile -t fundusd .
FROM python:3.14-slim-bookworm AS build
RUN python -m venv /opt/fundusd && /opt/fundusd/bin/pip install --no-cache-dir torch
WORKDIR /src
COPY pyproject.toml README.md ./
COPY daemon daemon
COPY db db
COPY migrations migrations
COPY pipeline pipeline
RUN /opt/fundusd/bin/pip install --no-cache-dir '.[postgres,cluster]'

FROM python:3.14-slim-bookworm
# pg_dump and pg_restore, for `fundusd backup`: version 15, as in compose.yaml. A newer server needs a newer client.
# The fonts print names of any script in the PDF.
RUN apt-get update && apt-get install -y --no-install-recommends postgresql-client fonts-noto-core fonts-noto-cjk \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --system --uid 999 --user-group fundusd && install -d -o fundusd -g fundusd -m 0700 /var/lib/fundusd /backup
COPY --from=build /opt/fundusd /opt/fundusd
ENV PATH=/opt/fundusd/bin:$PATH FUNDUSD_DATA_DIR=/var/lib/fundusd HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
USER fundusd
VOLUME /var/lib/fundusd
EXPOSE 11112 8112
HEALTHCHECK --start-period=2m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8112/healthz', timeout=10)"]
ENTRYPOINT ["fundusd"]
CMD ["serve"]
