# What the commands that are built on tests/rig share.
# shellcheck shell=bash

# shellcheck source=tools/scripts/script.sh
source "$(dirname "${BASH_SOURCE[0]}")/script.sh"

# run_rig GROUP PYTHON_ARGUMENT...: sets up GROUP and builds apilb, unless APILB_BUILD_DIR names a
# finished build, and then becomes Python.
run_rig() {
  if [[ -z ${APILB_BUILD_DIR:-} && " $* " != *" --help "* ]]; then
    tools/setup "$1"
    configure -S . -B build
    cmake --build build --parallel "$(nproc)" --target apilb apilbctl
  fi
  PYTHONPATH=tests exec $python -u "${@:2}"
}
