# Puts the Python packages in /media where Kolla's images have theirs, in place of other versions.
set -eu
venv=/var/lib/kolla/venv
site=$venv/lib/python3.11/site-packages

# libvirt's and Ceph's bindings are Debian's.
[ -d $venv ] || python3 -m venv --without-pip --system-site-packages $venv
cd /media
for each in *; do
    rm -rf "${site:?}/$each"
    case $each in *.dist-info) rm -rf "$site/${each%%-*}"-*.dist-info ;; esac
done
tar -c --anchored --exclude=bin --exclude=nova/tests --exclude=neutron/tests --exclude=cinder/tests * |
    tar -C $site -x
for program in bin/*; do
    sed "1s|^#!.*|#!$venv/bin/python3|" "$program" >"$venv/$program"
    chmod +x "$venv/$program"
done
python3 -m compileall -qq -j 2 -x '/tests?/' $site || true # some packages ship templates
