# The default target can do everything. `--target slim` is for nodes that host a function.

FROM python:3.13-slim AS build
WORKDIR /source
COPY . .
RUN python -c "import tomllib; \
print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
    > /full.txt \
 && grep -vE '^(beautifulsoup4|matplotlib|networkx|openpyxl|pandas|pyarrow)\b' /full.txt > /slim.txt \
 && pip wheel --no-cache-dir --no-deps --wheel-dir /dist .

# The libraries have layers of their own, so that an edit to the source does not install them again.
FROM python:3.13-slim AS base
# Compose runs the daemons as the project's owner, who has no home here.
ENV PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1 HOME=/tmp
RUN groupadd --gid 10001 rootmesh \
 && useradd --uid 10001 --gid rootmesh --home-dir /tmp rootmesh \
 && install -d -o rootmesh -g rootmesh /work
COPY --from=build /slim.txt /opt/rootmesh/
RUN pip install --no-cache-dir -r /opt/rootmesh/slim.txt
WORKDIR /work
ENTRYPOINT ["rootmesh"]
CMD ["--help"]

FROM base AS slim
COPY --from=build /dist /opt/rootmesh/
RUN pip install --no-cache-dir --no-deps /opt/rootmesh/*.whl
USER 10001:10001

FROM base AS full
COPY --from=build /full.txt /opt/rootmesh/
RUN pip install --no-cache-dir -r /opt/rootmesh/full.txt
COPY --from=build /dist /opt/rootmesh/
RUN pip install --no-cache-dir --no-deps /opt/rootmesh/*.whl
USER 10001:10001
