# Debian's Orthanc, and the OHIF that the tests use behind Debian's nginx.
FROM node:22-bookworm AS ohif

WORKDIR /source
COPY Makefile .
RUN make viewer

FROM debian:bookworm-slim

RUN apt-get update && apt-get install --yes --no-install-recommends nginx orthanc orthanc-dicomweb && rm -rf /var/lib/apt/lists/*
RUN install -d -o orthanc -g orthanc -m 700 /var/lib/trial
COPY --from=ohif /source/build/ohif /srv/ohif
COPY docker/trial /etc/trial
RUN chmod -R a+rX /srv/ohif /etc/trial
USER orthanc
