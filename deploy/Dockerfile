# From the top of the source: docker build -f deploy/Dockerfile -t jobyard:0.1.0 .

FROM python:3.11-slim AS build
RUN pip install --no-cache-dir "uv==0.14.*"
WORKDIR /source
COPY pyproject.toml uv.lock README.md ./
COPY shared shared
COPY services services
ENV UV_PROJECT_ENVIRONMENT=/opt/jobyard
# Compiled now, because a read-only file system would have every process compile it again.
RUN uv sync --locked --no-dev --no-editable --compile-bytecode --link-mode=copy --python=python

FROM python:3.11-slim AS runtime
COPY --from=build /opt/jobyard /opt/jobyard
ENV PATH=/opt/jobyard/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1
WORKDIR /app
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["jobyard"]

# The trial's executor. Yours is any image that has your app and Jobyard installed.
FROM runtime AS jobyard-example
COPY deploy/example/shop.py ./

FROM runtime AS jobyard
