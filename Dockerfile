FROM ghcr.io/opentofu/opentofu:1.11-minimal AS engine

FROM docker.io/library/debian:bookworm-slim AS python
# OpenShift picks a user id that /etc/passwd lacks. libnss-unknown gives it the name without which ssh does not start.
RUN useradd --uid 65532 --user-group --home-dir /tmp terrace \
    && apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git libnss-unknown openssh-client python3 tini \
    && rm -rf /var/lib/apt/lists/*
ENV PYTHONUNBUFFERED=1 PYTHONPATH=/app/platform LANG=C.UTF-8 HOME=/tmp USER=terrace

FROM python AS pip
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv && python3 -m venv /opt/venv
COPY requirements.txt /tmp/

FROM pip AS libraries
RUN grep -E '^(ahocorasick|zstandard)' /tmp/requirements.txt | xargs /opt/venv/bin/pip install --no-cache-dir --no-deps --target /libraries

FROM python AS runner
RUN apt-get update && apt-get install -y --no-install-recommends git-lfs && rm -rf /var/lib/apt/lists/*
COPY --from=engine /usr/local/bin/tofu /usr/local/bin/tofu
# Saves each run one start of the engine. terrace_runner/shipped.py reads it.
RUN cd /usr/local/bin && ./tofu version -json >"tofu.$(stat -c %s-%Y tofu).json"
COPY --from=libraries /libraries /app/platform
COPY platform/terrace_hcl /app/platform/terrace_hcl
COPY platform/terrace_masking /app/platform/terrace_masking
COPY platform/terrace_protocol /app/platform/terrace_protocol
COPY platform/terrace_runner /app/platform/terrace_runner
# The root file system is read-only at run time, so Python could not cache bytecode itself.
RUN python3 -m compileall -q /app && echo /app/platform >"$(python3 -c 'import site; print(site.getsitepackages()[0])')/terrace.pth"
ENV TERRACE_ENGINE=/usr/local/bin/tofu
USER 65532:65532
# Whatever PATH or PYTHONPATH a workspace's `env` sets for its scripts.
ENTRYPOINT ["/usr/bin/tini", "--", "/usr/bin/python3", "-Ium", "terrace_runner"]

FROM pip AS dependencies
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps -r /tmp/requirements.txt

FROM dependencies AS opa
COPY platform/terrace_cli/errors.py platform/terrace_cli/programs.py platform/terrace_cli/terminal.py /app/platform/terrace_cli/
# A mirror of conda-forge, for a build without the internet.
ARG TERRACE_CONDA_CHANNEL
RUN cp "$(/opt/venv/bin/python -c 'from terrace_cli.programs import OPA, obtain; print(obtain(OPA))')" /opa && rm -rf /tmp/.cache

FROM python AS server
# The mirror checks signatures with it.
RUN apt-get update && apt-get install -y --no-install-recommends gpgv && rm -rf /var/lib/apt/lists/*
COPY --from=dependencies /opt/venv /opt/venv
COPY --from=opa /opa /usr/local/bin/opa
WORKDIR /app
COPY manage.py ./
COPY frontend frontend
COPY platform/terrace_hcl platform/terrace_hcl
COPY platform/terrace_masking platform/terrace_masking
COPY platform/terrace_protocol platform/terrace_protocol
COPY platform/terrace platform/terrace
RUN python3 -m compileall -q platform
# glibc would give each thread an arena, and each arena keeps what a busy moment has freed.
ENV PATH=/opt/venv/bin:$PATH MALLOC_ARENA_MAX=2
USER 65532:65532
EXPOSE 8000
ENTRYPOINT ["tini", "--"]
CMD ["python", "-m", "terrace.config.web"]
