"""The policy pack. The paths in its configuration are relative to the folder above this one."""

from pathlib import Path

from novapool.policy.pack import serve

serve(Path(__file__).absolute().parents[1])
