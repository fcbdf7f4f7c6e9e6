# From the repository's root: docker build --file deploy/Dockerfile --tag reconciler .
# BASE is Debian with Python 3.11 to 3.14 and its pip. MICROMAMBA_BASE only downloads programs, and is not in the image.
ARG BASE=python:3.11-slim-bookworm
ARG MICROMAMBA_BASE=mambaorg/micromamba:2-debian12-slim

FROM $MICROMAMBA_BASE AS programs
RUN micromamba create --yes --prefix /tmp/programs --channel conda-forge \
    kustomize=5.8.1 kubernetes-helm=4.2.0 go-sops=3.13.1

FROM $BASE
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git gpg openssh-client tini tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home reconciler
COPY --from=programs /tmp/programs/bin/kustomize /tmp/programs/bin/helm /tmp/programs/bin/sops /usr/local/bin/
COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY policies /src/policies
COPY sample-repo /src/sample-repo
COPY reconciler /src/reconciler
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src && rm -rf /src
USER 10001
# tini reaps what git leaves behind, such as ssh.
ENTRYPOINT ["tini", "--", "reconciler"]
