# From the unpacked release archive: docker build -f deploy/Dockerfile -t weirhouse .
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 65532 -m 700 /var/lib/weirhouse
COPY weirhouse /usr/local/bin/
COPY plugins /usr/local/share/weirhouse/plugins
USER 65532
ENV STATE_DIRECTORY=/var/lib/weirhouse
VOLUME /var/lib/weirhouse
WORKDIR /etc/weirhouse
ENTRYPOINT ["weirhouse"]
CMD ["run"]
