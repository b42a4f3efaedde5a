# Each target installs what it is missing: uv, the Python packages, PostgreSQL, NATS and the tests' tools.

UV := $(or $(shell command -v uv),$(CURDIR)/.tools/bin/uv)
RUN = "$(UV)" run --no-sync

# The tests of installation run uv themselves.
export UV

.PHONY: demo test test-long simulate chaos fuzz bench lint proto uv packages servers test-tools

demo: servers
	$(RUN) python examples/demo.py

# More workers than cores, since many tests mostly wait. One that has run out takes over another's tests.
test: test-tools
	$(RUN) pytest -n 4 --dist worksteal -m "not long"

test-long: test-tools
	$(RUN) pytest -n 3 --dist worksteal -m long

# For options: make simulate ARGS=--help
simulate: servers
	$(RUN) python -m tests.simulation $(ARGS)

# For options: make chaos ARGS=--help
chaos: servers
	$(RUN) scripts/with-servers 18 2.15 python -m tests.chaos $(ARGS)

# For one parser: make fuzz ARGS="-k cron"
fuzz: servers
	$(RUN) pytest tests/fuzz --hypothesis-profile=long --timeout=0 $(ARGS)

.PHONY: test-pythons test-floors
PYTHONS = 3.11 3.12 3.13 3.14
USERS_SIDE = tests/shared tests/executor tests/flows
# Between them, these use what the services and the commands need of each dependency.
SERVICES_SIDE = tests/telemetry tests/cli/test_commands.py tests/cli/test_dev.py tests/cli/test_fan_out.py \
	tests/cli/test_jobs_and_queues.py tests/cli/test_operating.py tests/cli/test_settings_file.py \
	tests/overview_api/test_enqueue.py tests/overview_api/test_events.py tests/overview_api/test_fields.py \
	tests/browser/test_pages.py tests/scheduler/test_smtp.py tests/security/test_nats_connections.py \
	tests/deploy/test_database_trouble.py tests/deploy/test_pgbouncer.py tests/deploy/test_postgres_tls.py \
	tests/upgrade/test_old_stream.py

# For one version: make test-pythons PYTHONS=3.14
test-pythons: test-tools
	for python in $(PYTHONS); do scripts/test-with $$python locked $(USERS_SIDE) $(ARGS) || exit; done

test-floors: test-tools
	scripts/test-with $(firstword $(PYTHONS)) floors $(USERS_SIDE) $(SERVICES_SIDE) $(ARGS)

.PHONY: test-servers
# PostgreSQL's version and NATS's: the oldest that Jobyard supports, and the newest.
SERVERS = 15/2.9 18/2.15

# For one pair: make test-servers SERVERS=18/2.15. For some tests: ARGS=tests/security
test-servers: test-tools
	status=0; for pair in $(SERVERS); do \
		$(RUN) scripts/with-servers $${pair%/*} $${pair#*/} pytest -n 4 --dist worksteal $(ARGS) || status=1; \
	done; exit $$status

.PHONY: test-chart
# For some tests: make test-chart ARGS="-k kustomize"
test-chart: test-tools
	@scripts/install-chart-tools
	$(RUN) pytest tests/deploy/chart --timeout=1200 $(ARGS)

bench: servers
	"$(UV)" sync --locked --inexact --group bench
	@scripts/install-bench-tools
	$(RUN) python -m tests.benchmarks $(OPTIONS)

lint: packages
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	MYPYPATH=examples $(RUN) mypy -p casework -m demo -m archive_demo
	MYPYPATH=deploy/example $(RUN) mypy -m shop
	MYPYPATH=examples/fastapi_quotes $(RUN) mypy -p quotes
	@# Django has no types of its own.
	$(RUN) mypy examples/django_shop --exclude migrations --ignore-missing-imports \
		--allow-subclassing-any --allow-untyped-decorators --no-warn-return-any
	$(RUN) lint-imports

proto: packages
	$(RUN) python -m jobyard.messages.proto proto
	$(RUN) python -m jobyard_overview.proto proto

uv:
	@test -x "$(UV)" || scripts/install-uv .tools

# --inexact leaves the benchmark's packages in place between runs.
packages: uv
	"$(UV)" sync --locked --inexact

servers: packages
	@$(RUN) scripts/install-servers

# After the servers, because only one package manager can run at a time.
test-tools: servers
	@scripts/install-test-tools
	@scripts/install-django
