"""Real kubelets, nova-compute, libvirt and guests beside the lab; see CONTRIBUTING.md."""
