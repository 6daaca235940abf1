# What the developer scripts share. Sourcing it moves to the root of the repository.
# shellcheck shell=bash

script=$(realpath "$0")
cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit

# Where tools/setup puts Kubernetes. Debian leaves sbin off a user's PATH, and nft is there.
kubernetes=$PWD/build/kubernetes
export PATH=$PATH:$kubernetes/bin:/usr/sbin:/sbin
# Debian's, since that is the one that sees Debian's Python packages.
python=/usr/bin/python3

fail() {
  echo "${script##*/}: $*" >&2
  exit 1
}

# Prints the comment at the top of the running script, and exits.
usage() {
  sed -n '2,/^[^#]/s/^# \?//p' "$script"
  exit
}

# conda_install DIRECTORY PACKAGE...
conda_install() {
  micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

# configure CMAKE_ARGUMENT...: runs cmake, with Ninja and ccache if they are there.
configure() (
  if command -v ninja >/dev/null; then export CMAKE_GENERATOR=Ninja; fi
  if command -v ccache >/dev/null; then export CMAKE_CXX_COMPILER_LAUNCHER=ccache; fi
  cmake --log-level=WARNING "$@"
)

# build_preset PRESET [TARGET...]
build_preset() {
  local preset=$1
  shift
  configure --preset "$preset"
  cmake --build --preset "$preset" --parallel "$(nproc)" ${1:+--target "$@"}
}

# ctest_preset PRESET
ctest_preset() {
  ctest --preset "$1" --parallel "$(nproc)" --no-tests=error --output-junit "$report"
}

# pytest_against BUILD_DIRECTORY PYTEST_ARGUMENT...
pytest_against() {
  APILB_BUILD_DIR=$PWD/$1 $python -m pytest -q -ra --junitxml="$report" "${@:2}"
}

# run_stages DEFAULTS [STAGE...]: runs the function stage_NAME for each stage, or for each of
# DEFAULTS if none is given, and then sums up. A failure ends its own stage only. A stage that runs
# tests leaves their JUnit XML in $report.
run_stages() {
  local stages stage reports started status
  read -ra stages <<<"$1"
  shift
  (($# == 0)) || stages=("$@")
  for stage in "${stages[@]}"; do
    [[ $stage != -h && $stage != --help ]] || usage
    declare -F "stage_$stage" >/dev/null || fail "there is no stage '$stage'; see --help"
  done
  reports=$PWD/build/reports/${script##*/}
  rm -rf "$reports"
  mkdir -p "$reports"
  for stage in "${stages[@]}"; do
    echo "== $stage"
    report=$reports/$stage.xml
    started=$SECONDS
    # Bash ignores -e inside anything whose status is tested, so test it afterwards.
    set +e
    (
      trap 'times >"$reports/$stage.times"' EXIT
      set -e
      "stage_$stage"
    )
    status=$?
    set -e
    echo "$stage $status $((SECONDS - started))" >>"$reports/stages"
    # Nothing else can work without its tools.
    [[ $stage != setup || $status == 0 ]] || exit "$status"
  done
  $python tools/scripts/summary.py "$reports"
}
