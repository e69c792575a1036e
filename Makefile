# Everything is installed inside the checkout, at the versions in constraints.txt.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PIP := "$(BIN)/python" -m pip --quiet --disable-pip-version-check
WHEELS := .tools/wheels
DEPENDS := pyproject.toml constraints.txt

.PHONY: run test lint docs

run: .venv/.run
	PODPLAY_HOME="$(CURDIR)/.podplay" UV_CACHE_DIR="$(CURDIR)/.podplay/uv-cache" ANSIBLE_CONFIG="$(CURDIR)/ansible.cfg" \
	PYTHONWARNINGS="ignore:DSA is deprecated" "$(BIN)/ansible-playbook" playbooks/run.yml -e script=pmap.py

test: .venv/.dev $(WHEELS)/.complete
	tools/install-debian sshd=openssh-server ssh=openssh-client git-lfs=git-lfs sudo=sudo unshare=util-linux
	"$(BIN)/python" -m pytest -n 3 --dist loadfile $(ARGS)

lint: .venv/.dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	PATH="$(BIN):$$PATH" ANSIBLE_INVENTORY=tests/lint-inventory.ini ansible-lint --offline

docs: .venv/.dev
	"$(BIN)/python" tools/reference.py

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "podplay needs Python 3.11+: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/.run: $(DEPENDS) | .venv/pyvenv.cfg
	$(PIP) install -c constraints.txt -e .
	touch $@

.venv/.dev: $(DEPENDS) | .venv/pyvenv.cfg
	$(PIP) install -c constraints.txt -e '.[test,lint]'
	touch $@ .venv/.run

# The tests install from this folder, and never from the network.
$(WHEELS)/.complete: $(DEPENDS) | .venv/.dev
	$(PIP) download -c constraints.txt --dest $(WHEELS) . jax hatchling editables uv
	touch $@
