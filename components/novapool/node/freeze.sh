# Copies the ConfigMap once per pod, so that a later edit cannot reach this pod, even at a reboot.
# Arguments: the mounted ConfigMap, the copy, the digest that the pod expects, seconds to wait.
set -eu
source=$1 copy=$2 expected=$3 left=$4

holds_expected() {
    read -r found <"$1/digest" && [ "$found" = "$expected" ] || return 1
    # The programs that run a pool's steps come from a ConfigMap of their own.
    [ ! -e "$1/steps.json" ] || [ -e "$1/__main__.py" ]
}

while [ ! -d "$copy" ]; do
    rm -rf "$copy.new"
    mkdir -m 755 "$copy.new"
    # The kubelet may swap the content at any moment: look before and after.
    if holds_expected "$source" && cp -L "$source"/* "$copy.new" && holds_expected "$source"; then
        sync "$copy.new"/*
        mv "$copy.new" "$copy"
    elif [ "$left" -gt 0 ]; then
        left=$((left - 1))
        sleep 1
    else
        echo "novapool: the ConfigMap is not the one that this pod was made for;" \
            "finish pulumi up, then delete this pod" >&2
        exit 1
    fi
done
