# One image for the head, the workers and the submitter of rayjob.yaml. This file has not been built or run.
#
# From the root of a clone:
#     docker build --file examples/kuberay/Dockerfile --tag vertexflow-job:0.1.0 .

FROM python:3.12-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY vertexflow /source/vertexflow
COPY vertexflow_networkx /source/vertexflow_networkx
COPY programs /source/programs
COPY partitioners /source/partitioners
RUN pip wheel --no-deps --wheel-dir /wheels /source

FROM python:3.12-slim
# It must equal `rayVersion` in rayjob.yaml.
ARG RAY_VERSION=2.61.0
# KubeRay's health probes may call wget.
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
COPY --from=build /wheels /wheels
RUN pip install --no-cache-dir "ray[default]==${RAY_VERSION}" /wheels/*.whl
RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
COPY examples/kuberay/job.py job.py
