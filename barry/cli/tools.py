"""The tools of a policy's bags, as their hosts describe them."""

from barry.bags.offer import Offered
from barry.cli.context import call
from barry.cli.output import warn
from protocol.mcp import DescribeTools
from protocol.messages import Refusal
from protocol.policy import Policy


async def describe_tools(policy: Policy) -> list[Offered]:
    """Granted or not. As in a session, a bag that can't start has none."""
    tools = []
    for bag in (bag for bag in policy.bags if bag.tools_file):
        try:
            tools += [Offered.of(bag, spec) for spec in await call(DescribeTools(bag, policy.identity))]
        except Refusal as error:
            warn([str(error)])
    return tools
