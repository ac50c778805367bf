# Any image with Python 3.11 or later, pip and venv will do as the base.
ARG BASE=docker.io/library/python:3.13-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/fernery UV_PYTHON_DOWNLOADS=never UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /source
# The dependencies come first, so that a change of code reuses their layer.
COPY pyproject.toml uv.lock ./
RUN /opt/uv/bin/uv sync --frozen --no-dev --all-extras --no-install-project
COPY . .
RUN /opt/uv/bin/uv sync --frozen --no-dev --all-extras --no-editable

FROM ${BASE}
RUN useradd --uid 10001 --no-create-home fernery && install -d -o fernery -m 700 /data
COPY --from=build /opt/fernery /opt/fernery
# All that is written goes to /data, so the root can be read-only. Kernels are compiled for the CPU
# that runs them, at the first start, and kept there too.
ENV PATH=/opt/fernery/bin:$PATH FERNERY_DATA_DIR=/data XDG_CACHE_HOME=/data/cache \
    MPLCONFIGDIR=/data/cache/matplotlib
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=10s --start-period=90s \
    CMD ["python", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["fernery"]
CMD ["serve", "--host", "0.0.0.0"]
