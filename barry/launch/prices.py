"""What a model's tokens cost, from the `genai-prices` package. Importing this takes half a second."""

from collections.abc import Sequence
from contextlib import suppress

from genai_prices import Usage, calc_price

from barry.protocol.transcript import Used

calc_price(Usage(), "gpt-4o")  # loads the prices now, and not at a moment when a budget is being passed


def total_cost(uses: Sequence[Used], usual_model: str | None) -> float | None:
    """None if any of the prices is unknown."""
    costs = [cost_of(used, used.model or usual_model or "") for used in uses]
    return None if None in costs else sum(filter(None, costs), 0.0)


def cost_of(used: Used, model: str) -> float | None:
    """In US dollars, or None if the model's price is unknown. `model` may be `provider/model`, or Bedrock's id."""
    usage = Usage(
        input_tokens=used.input_tokens,
        output_tokens=used.output_tokens,
        cache_read_tokens=used.cache_read_tokens,
        cache_write_tokens=used.cache_write_tokens,
    )
    provider, _, name = model.partition("/")
    for reference, provider_id in ((name, provider), (model.rpartition("/")[2], None), (model, "aws")):
        with suppress(LookupError, ValueError):
            if reference:
                return float(calc_price(usage, reference, provider_id=provider_id).total_price)
    return None
