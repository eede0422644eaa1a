"""The images of the rendered containers. The rules need them too, so the fleet chooses them."""

from novapool.fleet.images import libvirt_image, nova_compute_image, nova_ssh_image

__all__ = ["libvirt_image", "nova_compute_image", "nova_ssh_image"]
