# Unpacks the images in /out/archive into /var/lib/containerd.
set -eu
containerd --config /dev/null --log-level warn &
cd /out/archive
tar -c . | ctr --connect-timeout 120s -n k8s.io images import -
# Once they are unpacked, nothing reads the layers again.
for layer in *.tar; do
    ctr -n k8s.io content rm "sha256:${layer%.tar}"
done
kill $!
wait
