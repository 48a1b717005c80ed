# The front door to CMake. Each target installs what it needs first.
#
#   make              build into build/
#   make mnist        train the example  [DATA=DIR] [EPOCHS=N] [SEED=N] [MNIST_URL=URL] [OFFLINE=1]
#   make gpt2         continue a text    [PROMPT=TEXT] [TOKENS=N] [MODEL=DIR|distilgpt2] [OFFLINE=1]
#   make install      the C library      [PREFIX=DIR] [DESTDIR=DIR]
#   make bench        time anygpu beside PyTorch, if PYTHON has that   [DATA=DIR] [EPOCHS=N]
#   make package      stage the Python package in build/python, for PYTHONPATH
#   make test         the tests; they need no GPU, but on a Mac they use its Metal device
#   make test-builds  the engine under sanitizers, a short fuzz, other GPUs' compilers, Macs' linker
#   make test-tables  PyTorch's own tables, whole, on its oldest and its newest release
#   make test-newest  the launcher and other libraries, at their newest releases
#   make test-all     all four, and the slow tests, which take hours
#   make kernel-report  registers and spills of the kernels on Radeons and the M1; Debian only
#   make fuzz         ten minutes of libFuzzer on each parser and on the C functions; Linux only
#   make lint         formatting, static analysis and warnings
#   make clean        remove build/

PYTHON ?= python3
TOOLS := build/venv/bin
NEWEST := build/newest/bin/python
CTEST := ctest -j2 --output-on-failure --no-tests=error
WITH_PYTEST := -m pytest -n 2 --dist worksteal
PYTEST := $(TOOLS)/python $(WITH_PYTEST)
STAGED := PYTHONPATH="$$PWD/build/python" ANYGPU_CACHE="$$PWD/build/cache" \
    ANYGPU_PROFILES="$$PWD/build/profiles"
DTYPE_TESTS := tests/pytorch/test_dtypes.py
OPERATOR_TESTS := tests/pytorch/test_operators.py
TABLES := $(patsubst %,tests/pytorch/test_%.py,op_db module_db optim_db distributions schemas strides)
PROGRAMS := $(patsubst %,tests/package/test_%.py,cases distributed identity import launcher) \
    tests/package/on_newest.py tests/pytorch/replay
ON_A_MAC = $(filter Darwin,$(shell uname))
ON_A_GPU = ANYGPU_DEVICE=$(if $(ON_A_MAC),metal,vulkan) XDG_RUNTIME_DIR="$$PWD/build"

# Settings reach the recipes through the environment, so that neither make nor the shell expands
# what the user typed. The others stay unset, since tools take an empty one at its word.
SETTINGS := DATA EPOCHS SEED MNIST_URL OFFLINE MODEL PROMPT TOKENS HF_ENDPOINT PREFIX DESTDIR
GIVEN := $(foreach name,$(SETTINGS),$(if $(value $(name)),$(name)))
$(foreach name,$(GIVEN),$(eval override $(name) := $$(value $(name)))$(eval export $(name)))
MAKEOVERRIDES :=

.PHONY: all mnist gpt2 install bench package test test-builds test-tables test-newest test-all \
    kernel-report fuzz lint clean
.NOTPARALLEL:
.SILENT:

all:
	scripts/install_packages.sh build
	scripts/build.sh build

mnist:
	scripts/install_packages.sh build drivers download
	scripts/build.sh build
	data=$$(scripts/find_mnist.sh) && exec build/bin/mnist --data "$$data" \
	    $${EPOCHS:+--epochs "$$EPOCHS"} $${SEED:+--seed "$$SEED"}

gpt2:
	scripts/install_packages.sh build drivers download
	scripts/build.sh build
	model=$$(scripts/find_gpt2.sh) && exec build/bin/gpt2 --model "$$model" \
	    --prompt "$${PROMPT:-The best way to learn a language is}" $${TOKENS:+--tokens "$$TOKENS"}

install: all
	scripts/install.sh

bench:
	scripts/install_packages.sh build drivers download python
	scripts/build.sh build
	scripts/stage_package.sh build
	PYTHONPATH="$$PWD/build/python" $(PYTHON) bench/chart.py build/reports --measure build/bin/anygpu
	$(PYTHON) bench/gpt2.py --bin build/bin
	data=$$(scripts/find_mnist.sh) && exec $(PYTHON) bench/compare.py --bin build/bin \
	    --data "$$data" $${EPOCHS:+--epochs "$$EPOCHS"}

package: all
	scripts/stage_package.sh build

# $(call run_tests,ctest options,pytest options)
define run_tests
	scripts/install_packages.sh build drivers download python test
	scripts/install_python_tools.sh tools pytorch models
	scripts/build.sh build -DANYGPU_TESTS=ON
	$(CTEST) --test-dir build $(1)
	$(PYTEST) tests/programs $(2)
	scripts/stage_package.sh build
	$(STAGED) $(PYTEST) tests/package $(2)
	$(STAGED) $(PYTEST) tests/pytorch $(2)
	$(STAGED) $(ON_A_GPU) $(PYTEST) tests/pytorch/test_workloads.py $(DTYPE_TESTS) \
	    $(if $(ON_A_MAC),$(OPERATOR_TESTS)) $(2)
endef

# $(call test_other_builds,ctest options,--brief or nothing)
define test_other_builds
	scripts/build.sh build/sanitize -DANYGPU_TESTS=ON -DANYGPU_SANITIZE=address,undefined \
	    -DCMAKE_BUILD_TYPE=RelWithDebInfo
	$(CTEST) --test-dir build/sanitize $(1)
	$(if $(ON_A_MAC),,scripts/fuzz.sh -seed=1 -runs=20000)
	$(if $(ON_A_MAC),,scripts/test_mac_builds.sh)
	$(if $(ON_A_MAC),,scripts/kernel_report.sh --brief)
	$(if $(ON_A_MAC),,scripts/test_matrix_units.sh $(2))
endef

# $(call test_on_newest,pytest arguments). PyPI has no recent PyTorch for Intel Macs.
define test_on_newest
	[ "$$(uname -sm)" = "Darwin x86_64" ] || { \
	    scripts/install_python_tools.sh --into build/newest tools && \
	    $(NEWEST) -m pip install --quiet --upgrade -r scripts/requirements/newest.txt && \
	    $(STAGED) $(NEWEST) $(WITH_PYTEST) $(1); }
endef

test:
	$(call run_tests,-LE slow,-m "not slow")

test-builds:
	scripts/install_packages.sh build drivers download python test
	$(call test_other_builds,-LE slow,--brief)

test-tables:
	scripts/install_packages.sh build python
	scripts/install_python_tools.sh tools pytorch
	scripts/build.sh build
	scripts/stage_package.sh build
	$(STAGED) $(PYTEST) $(TABLES)
	$(call test_on_newest,$(TABLES))

test-newest:
	scripts/install_packages.sh build drivers python test
	scripts/build.sh build
	scripts/stage_package.sh build
	$(call test_on_newest,$(PROGRAMS))

test-all:
	$(call run_tests,,)
	$(call test_on_newest,$(TABLES) $(PROGRAMS))
	$(call test_other_builds,,)
	$(STAGED) $(ON_A_GPU) $(PYTEST) tests/pytorch -m "not slow"
	$(if $(ON_A_MAC),,scripts/test_threads.sh)
	$(if $(ON_A_MAC),,scripts/test_arm.sh)
	[ ! -d build/metal_double ] || $(STAGED) ANYGPU_DEVICE=metal \
	    LD_LIBRARY_PATH="$$PWD/build/metal_double" $(PYTEST) $(DTYPE_TESTS) $(OPERATOR_TESTS) \
	    tests/pytorch/test_special.py tests/pytorch/test_device.py::test_conformance

kernel-report:
	scripts/install_packages.sh build python test
	scripts/kernel_report.sh

fuzz:
	scripts/install_packages.sh build
	scripts/fuzz.sh -max_total_time=600

lint:
	scripts/install_packages.sh build python test lint
	scripts/install_python_tools.sh tools pytorch
	scripts/build.sh build/lint -DANYGPU_TESTS=ON -DANYGPU_WERROR=ON
	scripts/lint_c.sh build/lint
	scripts/lint_shim.sh build/lint $(TOOLS)/python
	shellcheck scripts/*.sh .ci/run
	scripts/lint_workflows.sh
	$(TOOLS)/python -m ruff check
	$(TOOLS)/python -m ruff format --check
	$(TOOLS)/python -m mypy

clean:
	rm -rf build
