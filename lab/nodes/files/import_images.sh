# Unpacks the images in /out/archive into /var/lib/containerd. Argument: the big layer's digest.
set -eu
containerd --config /dev/null --log-level warn &
tar -C /out/archive -c . | ctr --connect-timeout 120s -n k8s.io images import -
# Once it is unpacked, nothing reads it again.
ctr -n k8s.io content rm "$1"
kill $!
wait
