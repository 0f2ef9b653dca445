# From the project's root:  docker build -f deploy/Dockerfile -t tael .
# For a GPU, name a CUDA "devel" image and its "runtime" image, both on Ubuntu 24.04.
ARG BUILD_IMAGE=debian:12
ARG RUN_IMAGE=debian:12-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN ./run build tael tael_shared tael_decision_shared && cpack --config build/CPackConfig.cmake -B /packages

FROM ${RUN_IMAGE}
RUN --mount=from=build,source=/packages,target=/packages \
    apt-get update \
    && DEBIAN_FRONTEND=noninteractive \
       apt-get install -y --no-install-recommends ca-certificates /packages/*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 /var/lib/tael /var/cache/tael
USER 10001:10001
ENV XDG_CACHE_HOME=/var/cache
EXPOSE 8000 8001 8002
ENTRYPOINT ["tael"]
CMD ["serve", "/srv/tael", "--host=0.0.0.0", "--state=/var/lib/tael/state"]
