"""The programs that run inside the pods, shipped as they are in each workload's ConfigMap.

They run on the image's Python, 3.9 or later, and import each other relatively.
"""
