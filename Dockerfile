# One image for every process: `serve` by default, or `worker`, `migrate` or any other command.
# BASE may be any image that has `python3` (3.11 or later) with its `venv` module, `useradd` and the system's CA certificates.
ARG BASE=docker.io/library/python:3.11-slim

FROM ${BASE} AS build
# A virtual environment works on a distribution's own Python too, which pip refuses to install into.
RUN python3 -m venv /opt/dragoman
ENV PATH=/opt/dragoman/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY requirements/image.txt requirements/image.txt
RUN pip install --no-deps -r requirements/image.txt
COPY . .
# The pins include the `s3` extra. With --build-arg EXTRAS=otel, it can export traces.
ARG EXTRAS=""
RUN pip install --constraint requirements/image.txt ".${EXTRAS:+[$EXTRAS]}"

FROM ${BASE}
COPY --from=build /opt/dragoman /opt/dragoman
ENV PATH=/opt/dragoman/bin:$PATH PYTHONUNBUFFERED=1 DRAGOMAN_HOME=/data
RUN useradd --uid 10001 --user-group dragoman && install -d -o dragoman -m 700 /data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["dragoman"]
CMD ["serve", "--host", "0.0.0.0"]
