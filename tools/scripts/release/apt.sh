# An apt of the release's own. It knows source packages and other architectures, needs no root, and
# installs nothing on this machine.
# shellcheck shell=bash

apt_state=$PWD/build/release/apt

# It takes $arch for the machine's own, or it would find no package that is the same for all.
own_apt() {
  local own=${arch:-amd64}
  apt-get -qq -o Dir::State::Lists="$apt_state/lists" -o Dir::State::Status=/dev/null \
    -o Dir::Cache="$apt_state/cache" -o Dir::Cache::PkgCache="$own.bin" \
    -o Dir::Etc::SourceList="$apt_state/sources.list" -o APT::Architecture="$own" \
    -o Dir::Etc::SourceParts=/dev/null -o APT::Architectures=amd64,arm64 \
    -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none -o APT::Update::Error-Mode=any "$@"
}

# with_newer_debian COMMAND...: runs it with an own_apt that knows only Debian 13.
with_newer_debian() { apt_state=$apt_state-trixie "$@"; }

# Takes Debian 12 and its security updates from wherever this machine does.
update_own_apt() {
  local mirror suite keys=/usr/share/keyrings/debian-archive-keyring.gpg
  mkdir -p "$apt_state"{,-trixie}/{lists,cache/archives}/partial
  # shellcheck disable=SC2016
  apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' 'Component: main' |
    sort -u | while read -r mirror suite; do
      [[ $suite == bookworm || $suite == bookworm-security ]] || continue
      printf "%s [signed-by=$keys] %s $suite main\n" deb "$mirror" deb-src "$mirror"
    done >"$apt_state/sources.list"
  grep -q ' bookworm-security ' "$apt_state/sources.list" ||
    fail "apt's sources must have bookworm and bookworm-security: a release is made on Debian 12"
  own_apt update
  sed -n 's/ bookworm main$/ trixie main/p' "$apt_state/sources.list" >"$apt_state-trixie/sources.list"
  with_newer_debian own_apt update
}

# unpack_binary PACKAGE:ARCHITECTURE DIRECTORY: also prints the name and version of its source.
unpack_binary() (
  mkdir -p "$2"
  cd "$2" || exit
  own_apt download "$1" >&2
  dpkg-deb --extract ./*.deb .
  # shellcheck disable=SC2016
  dpkg-deb --show --showformat '${source:Package} ${source:Version}\n' ./*.deb
  rm ./*.deb
)

# unpack_source PACKAGE DIRECTORY: applies Debian's patches, and prints its name and version.
unpack_source() (
  mkdir -p "$2.download"
  cd "$2.download" || exit
  own_apt source --download-only --only-source "$1" >/dev/null
  dpkg-source --no-check -q --no-copy --extract ./*.dsc "$2" >&2
  echo "$1 $(dpkg-parsechangelog -l "$2/debian/changelog" -S Version)"
)
