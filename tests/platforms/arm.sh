#!/bin/bash
# Python for AArch64 Linux, under qemu: `tests/platforms/arm.sh -m pytest tests/native`.
# It needs Debian 12 with qemu-user-static. The first run unpacks the rest into $PLATFORMS/arm.
set -eu
source "$(dirname "$0")/common.sh"
home=$platforms/arm
root=$home/root
packages+=(typer)

unpack_python() {
    # With lists of its own, apt needs no rights and leaves the system as it is.
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o Dir::State="$home/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$home/apt")
    mkdir -p "$home"/apt/{lists,archives}/partial "$root"
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends -y python3.11 libstdc++6
    for package in "$home"/apt/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
    rm -r "$home/apt"
    # qemu cannot start an AArch64 program from another, so `sys.executable` is this script.
    cat >"$home/python" <<END
#!/bin/sh
PYTHONHOME='$root/usr' exec qemu-aarch64-static -cpu neoverse-n1 -L '$root' -0 "\$0" \\
    '$root/usr/bin/python3.11' "\$@"
END
    chmod +x "$home/python"
}

require qemu-aarch64-static "Debian's qemu-user-static"
if ! is_ready "$home"; then
    [ -x "$home/python" ] || unpack_python
    install_wheels "$root/usr/lib/python3/dist-packages" manylinux_2_{28,27,17}_aarch64
    precompile "$root/usr/lib/python3.11"
    mark_ready "$home"
fi
precompile "$checkout/src"
PYTHONPATH=$checkout/src exec "$home/python" "$@"
