# Makes the tree look like one of Kolla's images, and packs it into /out/layer.tar.
# Nova's packages are in /out/packages.
set -eu
venv=/var/lib/kolla/venv
site=$venv/lib/python3.11/site-packages

groupadd --gid 42400 kolla
groupadd --gid 42427 qemu
groupadd --gid 42436 nova
useradd --uid 42436 --gid nova --groups kolla,qemu --shell /usr/sbin/nologin \
    --home-dir /var/lib/nova --no-create-home --no-log-init nova
install -d -o nova -g nova /var/lib/nova /etc/nova

# libvirt's and Ceph's bindings are Debian's.
python3 -m venv --without-pip --system-site-packages $venv
rm -r /out/packages/nova/tests
sed -i "1s|^#!.*|#!$venv/bin/python3|" /out/packages/bin/*
mv /out/packages/bin/* $venv/bin
cp -a /out/packages/. $site
python3 -m compileall -qq -j 2 -x '/tests?/' $site || true # some packages ship templates
$venv/bin/python3 -c 'import libvirt, nova, rados, rbd'

# What only the nodes need, and what must differ from host to host.
tar -C / -cf /out/layer.tar --one-file-system --numeric-owner --anchored \
    --exclude=./out --exclude='./boot/*' --exclude='./usr/lib/modules/*' \
    --exclude='./usr/bin/containerd*' --exclude=./usr/bin/ctr --exclude=./usr/sbin/runc \
    --exclude='./usr/bin/ceph-*' --exclude='./etc/ssh/ssh_host_*' .
