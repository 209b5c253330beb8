"""Lists the tools of a policy's bags. It is apart from `bags.py` so that `policy show` needn't import the catalog."""

from barry.bags.offer import OfferedTool
from barry.cli.shared.context import call
from barry.cli.shared.output import warn
from barry.protocol.mcp import DescribeTools
from barry.protocol.policy import Policy


async def describe_tools(policy: Policy, namespace: str | None = None) -> list[OfferedTool]:
    """The tools of a policy's bags, whether granted or not. As in a session, a bag that can't start has no tools."""
    tools = []
    for bag in (bag for bag in policy.bags if bag.has_tools and namespace in (None, bag.namespace)):
        reply = await call(DescribeTools(bag, policy.identity, policy.workspace))
        warn(problem.cause for problem in reply.problems)
        tools += [OfferedTool.of(bag, spec) for spec in reply.tools]
    return tools
