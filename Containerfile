# docker build -f Containerfile -t firmlog .
#
# scripts/package image builds only the last stage, and stands in for `build`.

FROM docker.io/library/debian:12 AS build
WORKDIR /src
COPY . .
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates
RUN deploy/image/make-root "$(scripts/package tar)" /image

FROM scratch AS tarball
COPY --from=build /src/build/firmlog-*.tar.gz /

FROM scratch
COPY --from=build /image/files/ /
COPY --from=build --chown=7420:7420 /image/volume/ /var/lib/
ENV PATH=/opt/firmlog/bin \
    FIRMLOGD_DATA=/var/lib/firmlog \
    FIRMLOGD_SOCKET=/var/lib/firmlog/firmlog.sock
USER 7420:7420
VOLUME /var/lib/firmlog
WORKDIR /var/lib/firmlog
# There is no EXPOSE, as it listens on loopback until it is told otherwise.
HEALTHCHECK --interval=10s --timeout=5s --start-period=15m CMD ["firmlogd", "--check-health"]
ENTRYPOINT ["firmlogd"]
