"""Every finding's id, level, reason, remedy and waiver. These names serve your own rules too."""

from novapool.rules.catalogue import check
from novapool.rules.model import Finding, Found, Severity, rule

__all__ = ["Finding", "Found", "Severity", "check", "rule"]
