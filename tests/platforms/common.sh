# What arm.sh and windows.sh share.
checkout=$(realpath "$(dirname "$0")/../..")
platforms=$(realpath -m "${PLATFORMS:-$checkout/.venv-platforms}")
python=${PYTHON:-python3}
packages=(llvmlite numpy packaging pathspec platformdirs protobuf rich typer
    colorama mpmath pytest scipy)

unset PYTHONDONTWRITEBYTECODE

# It saves time if this Python is 3.11 too, and else does no harm.
precompile() { "$python" -m compileall -qq "$1" || true; }

require() {
    command -v "$1" >/dev/null || { echo "error: there is no $1; install $2" >&2; exit 2; }
}

locked_versions() {
    local IFS='|'
    grep -E "^(${packages[*]})==" "$checkout/requirements.lock"
}

is_ready() { locked_versions | cmp -s - "$1/ready"; }
mark_ready() { locked_versions >"$1/ready"; }

# The arguments are a folder, and the platform tags that its wheels may have.
install_wheels() {
    local folder=$1
    shift
    # pip would choose among the lock's lines by the Python that runs it.
    grep -v "python_full_version >=" "$checkout/requirements.lock" | cut -d ';' -f 1 |
        "$python" -m pip install -q --upgrade --no-warn-conflicts --target "$folder" \
            "${@/#/--platform=}" --python-version 3.11 --only-binary :all: \
            -c /dev/stdin "${packages[@]}"
}
