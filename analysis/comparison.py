"""The names that the released notebooks import. The implementations are in `analysis.report`."""

from analysis.report.comparison import concatenate_methods as combined
from analysis.report.protocol import describe_protocol as protocol

__all__ = ["combined", "protocol"]
