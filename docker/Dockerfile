# From the top of the repository: docker build -f docker/Dockerfile -t penstock .
# BASE may be any image of Debian 12 or later.
ARG BASE=debian:bookworm-slim
# Debian 12 and 13 have neither GCC 16 nor CMake 4.4, so micromamba gets them from conda-forge.
ARG MICROMAMBA=mambaorg/micromamba:2

FROM ${MICROMAMBA} AS micromamba

FROM ${BASE} AS build
COPY --from=micromamba /bin/micromamba /usr/local/bin/
WORKDIR /source
COPY scripts/setup.sh scripts/toolchain.sh scripts/
RUN bash -ec 'source scripts/setup.sh; require_tools gcc cmake; \
              install_packages "${build_packages[@]}" "${deb_packages[@]}"'
COPY . .
RUN scripts/package

FROM ${BASE}
# The package knows which libraries it needs. The user has a number so that volumes can be given to it.
COPY --from=build /source/build/*.deb /tmp/
RUN groupadd --gid 10001 penstock \
 && useradd --uid 10001 --gid 10001 --home-dir /var/lib/penstock --shell /usr/sbin/nologin penstock \
 && apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends /tmp/*.deb \
 && apt-get clean \
 && rm -rf /tmp/*.deb /var/lib/apt/lists/* \
 && chmod 755 /etc/penstock \
 && install -d -o penstock -g root -m 770 /var/lib/penstock
COPY docker/routes.yaml /etc/penstock/

USER 10001:10001
# Every command reads routes.yaml from here, so `docker exec NAME penstock usage ...` needs no -c.
WORKDIR /etc/penstock
ENV STATE_DIRECTORY=/var/lib/penstock
VOLUME /var/lib/penstock
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["penstock", "ready"]
ENTRYPOINT ["penstock"]
CMD ["run"]
