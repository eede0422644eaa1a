"""CPU models, readers of CPU descriptions, and compatibility. Imports nothing else of ours."""
