#!/bin/bash
# Python for Windows, under Wine: `tests/platforms/windows.sh -m pytest tests/native`.
# It needs wine and micromamba. The first run installs the rest into $PLATFORMS/windows.
set -eu -o pipefail
source "$(dirname "$0")/common.sh"
home=$platforms/windows
unlocked=(typer==0.16.0 click==8.2.1) # A later typer needs pydantic, which Wine 8 cannot load.
export WINEPREFIX=$home/wine WINEDEBUG=-all
# No .NET, browser or debugger's window, and Microsoft's own C library in place of Wine's.
export WINEDLLOVERRIDES="mscoree,mshtml,winedbg.exe=;ucrtbase=n,b"

require wine "Debian's wine and wine64"
if ! is_ready "$home"; then
    require micromamba "micromamba"
    [ -f "$home/python/python.exe" ] || CONDA_OVERRIDE_WIN=10 micromamba create -q -y \
        -p "$home/python" --override-channels -c conda-forge --platform win-64 python=3.11
    install_wheels "$home/python/Lib/site-packages" win_amd64
    precompile "$home/python/Lib"
    wine wineboot --init
    mark_ready "$home"
fi
precompile "$checkout/src"
export PYTHONPATH=Z:$checkout/src WINEPATH="Z:$home/python;Z:$home/python/Library/bin"
# Under Wine, Python starts only if its streams are pipes.
true | wine "$home/python/python.exe" "$@" 2>&1 | cat
