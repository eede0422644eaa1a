version: 1
openstack_release: "2025.1"
defaults:
  nova_conf:
    DEFAULT: {debug: true, max_concurrent_builds: 4}
    libvirt: {disk_cachemodes: [file=none, block=none]}
  pod: &pod
    resources: {requests: {cpu: 0.5, memory: 1.5Gi}, limits: {cpu: 2, memory: 4G}}
    tolerations: [{key: dedicated, operator: Equal, value: compute, effect: NoSchedule}]
    priority_class: compute
    pull_secrets: registry
    mounts:
      - {path: /srv/a/, host_path: /srv/b, type: DirectoryOrCreate, read_only: false, propagation: Bidirectional}
      - {path: /etc/a, config_map: a}
      - {path: /etc/b, secret: b}
pools:
  default:
    nova_conf:
      DEFAULT: {debug: null}
      vault: {approle_secret_id: {secret: vault}}
libvirt: {pod: *pod}
hosts: {}
