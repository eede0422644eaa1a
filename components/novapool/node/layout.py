"""The names and paths on which the manifests and the programs in the pods agree."""

SERVICE_ANNOTATION = "novapool/service"
COMPUTE_ID_ANNOTATION = "novapool/compute-id"
GROUP_TRAIT_ANNOTATION = "novapool/group-trait"
ACKNOWLEDGED_ANNOTATION = "novapool/acknowledged-backends"
REGISTERS_ANNOTATION = "novapool/registers"

# That of `qemu` in Kolla's images.
QEMU_ID = 42427
SWTPM_USER = "novapool-swtpm"
SWTPM_ID = 42499

# The ConfigMap changes under a running pod, so the pod works from a copy that it takes once.
CONFIG_MAP = "/novapool-config-map"
WORK = "/novapool"
PACKAGE = "node"
FROZEN = f"{WORK}/{PACKAGE}"
NOVA_CONF = f"{FROZEN}/nova.conf"
STEPS = f"{FROZEN}/steps.json"

SECRET = "/novapool-secret"
CREDENTIALS_KEY = "credentials.conf"
API_ACCESS = "/novapool-api"
CONTROL_PLANE_CA = "/novapool-ca"
CERTIFICATES = "/novapool-certificates"
TRUSTED = "/novapool-trusted"
GUEST_CA = "/novapool-guest-ca"

# In memory, and private to the pod.
GENERATED = "/etc/novapool"
FRAGMENTS = f"{GENERATED}/nova.conf.d"
PROVIDERS = f"{GENERATED}/providers"
PINNED_ID = f"{GENERATED}/pinned-compute-id"
SYSTEM_CA = f"{GENERATED}/system-ca.crt"
SERVICE = f"{GENERATED}/service"
ADDRESS = f"{GENERATED}/address"
GOOD_UNTIL = f"{GENERATED}/certificate-good-until"
ACKNOWLEDGED = f"{GENERATED}/acknowledged-backends"
REGISTERS = f"{GENERATED}/registers"
SWITCH_RELAY = f"{GENERATED}/ovsdb.sock"

# In the container's own file system, so each restart begins without them.
HOST_TOOLS = "/usr/local/lib/novapool"
STARTED = "/tmp/novapool/started"
ANSWERED = "/tmp/novapool/answered"
SWITCH = "/tmp/novapool/switch"
NO_SWITCH = "/tmp/novapool/no-switch"
SSH = "/etc/novapool-ssh"
KNOWN_HOSTS = f"{SSH}/known-hosts"
# Not the default, which lies in /dev: that is the node's here.
TERMINATION_LOG = "/termination-log"

# On the node.
STATE = "/var/lib/nova"
INSTANCES = f"{STATE}/instances"
LOCK = "/run/novapool/nova-compute.lock"
RUN = "/run/novapool"
PKI = f"{RUN}/pki"
QEMU_PKI = f"{RUN}/qemu-pki"
VNC_PKI = f"{RUN}/vnc-pki"
ANNOUNCED_ADDRESS = f"{RUN}/migration-address"
UNLOADED = f"{RUN}/pki.unloaded"
ISSUED = f"{RUN}/issued"
LIBVIRT_SOCKET = "/run/libvirt/libvirt-sock"
