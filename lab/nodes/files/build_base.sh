# Gives the tree the accounts and the sudo rules that all of Kolla's images have.
set -eu
groupadd --gid 42400 kolla
for account in qemu:42427 nova:42436; do
    name=${account%:*} number=${account#*:}
    groupadd --gid "$number" "$name"
    useradd --uid "$number" --gid "$name" --groups kolla --shell /usr/sbin/nologin \
        --home-dir "/var/lib/$name" --no-create-home --no-log-init "$name"
done
usermod --append --groups qemu nova
install -d -o nova -g nova /var/lib/nova /etc/nova

cat >/etc/sudoers <<END
Defaults secure_path="/var/lib/kolla/venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
root ALL=(ALL) ALL
@includedir /etc/sudoers.d
END
chmod 750 /etc/sudoers.d
