"""nova.conf, libvirt's configuration and Kubernetes objects, as plain data."""
