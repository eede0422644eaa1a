"""What runs inside the OpenStack environment, whose packages are in requirements.txt."""
