# A node's pid 1, once its file systems and interfaces are there. It reaps orphans, such as QEMU.
set -eu
hostname -F /etc/hostname
ip -batch /etc/lab/links
mount --make-rshared /

containerd --log-level warn &
until [ -S /run/containerd/containerd.sock ]; do
    sleep 0.2
done
/opt/kubernetes/kubelet --config /etc/lab/kubelet.json --kubeconfig /etc/lab/kubeconfig \
    --node-ip "$(cat /etc/lab/address)" --housekeeping-interval 1m &
wait $!
