# Packs a static build in $work/build into the files of a release, in $dist. The functions also use
# $version, and what sysroot.sh does.
# shellcheck shell=bash disable=SC2154

# archive FOLDER: prints it as a tar file that depends on nothing but its contents.
archive() {
  tar --create --directory "$(dirname "$1")" --sort=name --mtime="@$SOURCE_DATE_EPOCH" \
    --owner=0 --group=0 --numeric-owner "$(basename "$1")"
}

pack_tarball() {
  local folder=$staging/apilb-$version-linux-$arch
  cp -r "$staging/root/usr" "$folder"
  install deploy/tarball/install "$folder"
  archive "$folder" | gzip -n >"$dist/${folder##*/}.tar.gz"
}

pack_rpm() {
  rpmbuild -bb --quiet --target "${triplet%%-*}-linux" --define "_topdir $staging/rpm" \
    --define "_rpmdir $dist" --define "_dbpath $staging/rpm/database" --define "version $version" \
    --define "installed $staging/root" deploy/rpm/apilb.spec >/dev/null
}

# The LGPL lets whoever gets the programs link them with another glibc, libmicrohttpd or libmnl.
# This has every other input of the two links.
pack_relink_kit() {
  local folder=$staging/apilb-$version-relink-$arch program input
  mkdir -p "$folder"/{apilb,apilbctl,libraries}
  for program in apilb apilbctl; do
    sed -n 's/^LOAD //p' "$work/build/$program.map" | sort -u | while read -r input; do
      case $input in
        /*/lib[cm].a | /*/libm-*.a | /*/libmvec.a | /*/gcc*/* | *crt[1in].o | "linker stubs") ;;
        /*.a) cp "$input" "$folder/libraries" ;;
        *.a) cp "$work/build/$input" "$folder/libraries" ;;
        *) cp "$work/build/$input" "$folder/$program/${input//\//-}" ;;
      esac
    done
  done
  sed "s/@TRIPLET@/$triplet/" deploy/tarball/relink >"$folder/relink"
  chmod +x "$folder/relink"
  cp "$sysroot"/about/{libraries.md,licences.txt} "$folder"
  archive "$folder" | gzip -n >"$dist/${folder##*/}.tar.gz"
}

pack_architecture() {
  local staging=$work/staging
  rm -rf "$staging"
  DESTDIR=$staging/root cmake --install "$work/build" --prefix /usr --strip >/dev/null
  pack_tarball
  DEB_HOST_ARCH=$arch tools/package --from "$work/build" --to "$dist" >/dev/null
  pack_rpm
  $python tools/scripts/release/image.py "$staging/root" "$version" "$arch" \
    "$dist/apilb-$version-image-$arch.tar"
  pack_relink_kit
  cp "$sysroot"/about/{libraries.md,licences.txt} "$dist"
}

# The source of the libraries that are under the LGPL, as Debian has it, and how they were built.
pack_lgpl_sources() {
  local folder=$PWD/build/release/apilb-$version-lgpl-sources glibc libmnl
  rm -rf "$folder"
  read -r _ glibc <"$sysroot/about/glibc.version"
  unpack_binary "glibc-source=$glibc" "$folder/package" >/dev/null
  mv "$folder/package/usr/src/glibc" "$folder/glibc_$glibc"
  rm -r "$folder/package"
  cp "$sysroot"/src/libmicrohttpd.download/* tools/scripts/release/sysroot.sh "$folder"
  read -r _ libmnl <"$sysroot/about/libmnl.version"
  (cd "$folder" && with_newer_debian own_apt source --download-only "libmnl=$libmnl" >/dev/null)
  archive "$folder" >"$dist/${folder##*/}.tar"
  rm -r "$folder"
}
