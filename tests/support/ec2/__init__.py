"""A stand-in for EC2, STS and the metadata service on loopback, reached through real boto3.

Unlike moto it has tokens, rate limits, quota, partial launches, listing lag, lost replies and boots.
"""

from tests.support.ec2.region import Refusal, Region
from tests.support.ec2.server import StandIn

__all__ = ["Refusal", "Region", "StandIn"]
