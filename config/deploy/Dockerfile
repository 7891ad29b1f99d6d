# From the root of the repository: docker build -f config/deploy/Dockerfile -t norns .

FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY norns_mcp norns_mcp
COPY plugins plugins
COPY config config
RUN python -m venv /opt/norns && /opt/norns/bin/pip install --no-cache-dir ".[postgres,notify]"

FROM python:3.12-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /var/lib/norns norns \
    && install --directory --owner norns --mode 0700 /var/lib/norns
COPY --from=build /opt/norns /opt/norns
ENV PATH=/opt/norns/bin:$PATH NORNS_HOME=/var/lib/norns NORNS_LOG_FORMAT=json
USER 10001
WORKDIR /var/lib/norns
VOLUME /var/lib/norns
EXPOSE 8765
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8765/readyz')"]
ENTRYPOINT ["tini", "--", "norns"]
# Beyond loopback the hub refuses to start without NORNS_PUBLIC_URL.
CMD ["run", "--no-window", "--host", "0.0.0.0"]
