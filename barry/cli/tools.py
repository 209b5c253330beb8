"""The tools of a policy's bags, as their hosts describe them."""

from barry.bags.offer import OfferedTool
from barry.cli.context import call
from barry.cli.output import warn
from barry.protocol.mcp import DescribeTools
from barry.protocol.policy import Policy


async def describe_tools(policy: Policy, only: str | None = None) -> list[OfferedTool]:
    """Granted or not. As in a session, a bag that can't start has none."""
    tools = []
    for bag in (bag for bag in policy.bags if bag.has_tools and only in (None, bag.namespace)):
        described = await call(DescribeTools(bag, policy.identity, policy.workspace))
        warn(problem.cause for problem in described.problems)
        tools += [OfferedTool.of(bag, spec) for spec in described.tools]
    return tools
