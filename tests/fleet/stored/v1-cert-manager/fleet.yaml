# Frozen. `cert_manager` excludes the other sources of certificates.
version: 1
openstack_release: 2025.1
libvirt:
  certificates:
    cert_manager:
      issuer: {name: compute, kind: StepIssuer, group: certmanager.step.sm}
      lifetime_hours: 720
      ca_config_map: migration-cas
kubernetes:
  images: {nova_ssh: "registry.example/nova-ssh:2025.1"}
ssh: {enabled: false, port: 2022}
hosts: {}
