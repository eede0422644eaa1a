apiVersion: lcm.mirantis.com/v1alpha1
kind: OpenStackDeployment
metadata: {name: osh-dev, namespace: openstack}
spec:
  openstack_version: caracal
  preset: compute
  size: small
  features:
    ssl:
      public_endpoints: {api_key: CANARY-key}
    nova:
      live_migration_interface: bond1.40
      vcpu_type: Broadwell-noTSX-IBRS,Cascadelake-Server-noTSX
      allocation_ratios: {cpu: 4}
      images: {backend: local}
  services:
    compute:
      nova:
        values:
          conf:
            nova:
              DEFAULT: {transport_url: "rabbit://nova:CANARY-bus@rabbit/"}
              libvirt: {cpu_model_extra_flags: "pcid,-mpx"}
  nodes:
    processor::amd-epyc:
      features:
        nova:
          vcpu_type: EPYC-Rome
      services:
        compute:
          nova:
            nova_compute:
              values:
                conf:
                  nova:
                    libvirt: {cpu_model_extra_flags: -xsaves}
                    compute: {cpu_dedicated_set: 4-63}
    example.net/scratch::true:
      features:
        nova:
          live_migration_interface: eth2
          images:
            backend: lvm
            lvm: {volume_group: scratch}
            encryption: {enabled: true}
    network::dpdk:
      features:
        neutron: {tunnel_interface: br-phy}
