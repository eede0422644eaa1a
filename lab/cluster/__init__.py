"""The Kubernetes half: the control plane, Node objects and a stand-in for their kubelets."""
