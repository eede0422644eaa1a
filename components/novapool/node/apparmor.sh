# Lets libvirt confine guests with the node's AppArmor, and prints the security driver to use.
#
# The image has libvirt's rules, and the node has the parser and the rules that those include.
# Both see the node's /run, where guests' profiles also outlast the pod, as hot-plugging needs.
. "${0%/*}/common.sh"
image=$root/etc/apparmor.d shared=$run/apparmor parser=$root/sbin/apparmor_parser
loaded=$root/sys/kernel/security/apparmor/profiles
remedy="or set libvirt.apparmor to false"

unconfined() {
    say "guests are not confined: $*"
    echo none
    exit 0
}

has_helper() {
    for folder in lib/libvirt libexec; do
        [ ! -x "$root/usr/$folder/virt-aa-helper" ] || return 0
    done
    return 1
}

share_rules() {
    mkdir -p "$shared/libvirt" "$shared/abstractions" "$shared/local/abstractions"
    if [ ! -L "$image/libvirt" ]; then
        mv "$image/libvirt" "$image/libvirt.image"
        ln -s "$shared/libvirt" "$image/libvirt"
    fi
    cp "$image/libvirt.image/TEMPLATE.qemu" "$shared/libvirt"
    # libvirt wants to see it, though it starts no container here.
    : >"$shared/libvirt/TEMPLATE.lxc"
    rules=abstractions/libvirt-qemu
    cat "$image/$rules" "$here/qemu.apparmor" >"$shared/$rules"
    # A site's own rules. Without this file, the parser would take a leftover one of the node.
    own=local/$rules
    { [ ! -e "$image/$own" ] || cat "$image/$own"; } >"$shared/$own"
}

# virt-aa-helper calls it with a flag and a profile's path, and with a PATH of its own.
wrap_parser() {
    mkdir -p "${parser%/*}"
    rm -f "$parser"
    cat >"$parser" <<END
#!/bin/sh
for argument; do
    shift
    case \$argument in
    */etc/apparmor.d/libvirt/*) argument=$shared/libvirt/\${argument##*/} ;;
    esac
    set -- "\$@" "\$argument"
done
exec $(command -v nsenter) --target 1 --mount --root -- /usr/bin/env PATH=$node_path \\
    apparmor_parser --skip-cache --Include $shared "\$@"
END
    chmod 755 "$parser"
}

# A libvirt package that the node once had leaves profiles that attach to this container's programs.
remove_leftovers() {
    grep -E '^(virt-aa-helper|/[^ ]*/(virt-aa-helper|libvirtd)) ' "$loaded" | while read -r name _
    do
        answer=$(echo "profile \"$name\" {}" | "$parser" --remove 2>&1) ||
            fail "cannot unload the node's AppArmor profile $name: $answer"
        say "unloaded the node's AppArmor profile $name"
    done
}

[ "$apparmor" = yes ] || unconfined "libvirt.apparmor is false"
[ "$(cat "$root/sys/module/apparmor/parameters/enabled" 2>&1)" = Y ] ||
    unconfined "this node's kernel has no AppArmor"
command -v nsenter >/dev/null || fail "this node has AppArmor; use an image with nsenter, $remedy"
status=0
answer=$(on_node 30 apparmor_parser --version 2>&1) || status=$?
case $status in
0) ;;
127) unconfined "this node has no apparmor_parser; install the package apparmor" ;;
*) fail "cannot run the node's apparmor_parser through nsenter; mend that, $remedy: $answer" ;;
esac
if ! has_helper || [ ! -e "$image/libvirt/TEMPLATE.qemu" ] ||
    [ ! -e "$image/abstractions/libvirt-qemu" ]; then
    fail "this node has AppArmor, but the image's libvirt lacks virt-aa-helper or its rules in" \
        "/etc/apparmor.d; use an Ubuntu or Debian image, $remedy"
fi
[ -e "$loaded" ] || answer=$(mount -t securityfs securityfs "$root/sys/kernel/security" 2>&1) ||
    fail "cannot mount securityfs, which AppArmor needs; mend that, $remedy: $answer"

share_rules
wrap_parser
answer=$("$parser" --skip-kernel-load "$image/libvirt/TEMPLATE.qemu" 2>&1) ||
    fail "the node's apparmor_parser refuses the image's rules for QEMU; use an image no newer" \
        "than the node, $remedy: $answer"
remove_leftovers
# libvirt uses AppArmor only if a profile of this name is loaded. This one attaches to nothing.
all='capability, network, file, mount, umount, pivot_root, ptrace, signal, unix, dbus,
    change_profile,'
answer=$(echo "profile libvirtd flags=(attach_disconnected) { $all }" | "$parser" --replace 2>&1) ||
    fail "cannot load an AppArmor profile; mend that, $remedy: $answer"
say "AppArmor confines the guests that start from now on"
echo apparmor
