# Two images. See docs/deploying.md.
#     docker build --tag rayscreen:0.6.0 .                              all of rayscreen, for Ray nodes and the service
#     docker build --tag rayscreen-screening:0.6.0 --target screening .  only `rayscreen screen`
FROM python:3.14-slim AS source
RUN useradd --create-home --uid 1000 rayscreen
WORKDIR /opt/rayscreen
COPY pyproject.toml constraints.txt screening-only.txt README.md LICENSE ./
COPY platform platform

FROM source AS screening
RUN pip install --no-cache-dir --no-deps -r screening-only.txt
USER 1000
WORKDIR /home/rayscreen
ENTRYPOINT ["rayscreen"]

FROM source AS full
RUN pip install --no-cache-dir --constraint constraints.txt .
COPY jobs jobs
# Ray would send usage statistics, and without that file a head asks the metadata addresses which cloud it is on.
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 RAY_worker_niceness=0
USER 1000
WORKDIR /home/rayscreen
RUN echo '{}' >ray_bootstrap_config.yaml
CMD ["rayscreen", "--help"]
