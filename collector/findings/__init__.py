"""Pure rules: rows in, findings out."""

from collector.findings.finding import Affected, Finding
from collector.findings.ranking import explain
from collector.findings.terminal import print_findings

__all__ = ["Affected", "Finding", "explain", "print_findings"]
