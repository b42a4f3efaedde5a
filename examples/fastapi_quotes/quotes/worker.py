"""The handlers. Only the executor imports this, so the web process needs none of what they use."""

from datetime import timedelta
from decimal import Decimal

from jobyard import Context, Fail
from quotes.jobs import Quote, Shipment, app, quote_shipment

__all__ = ["app"]

# The price of a kilogram, and the days on the way.
TARIFFS = {"DE": (Decimal("1.20"), 1), "FR": (Decimal("2.10"), 3)}


@app.implement(quote_shipment)
def work_out_quote(ctx: Context, shipment: Shipment) -> Quote:
    if shipment.country not in TARIFFS:
        raise Fail(f"we do not ship to {shipment.country}")
    rate, days = TARIFFS[shipment.country]
    price = rate * sum(parcel.kilograms for parcel in shipment.parcels)
    return Quote(price=price.quantize(Decimal("0.01")), delivery=shipment.pickup + timedelta(days))
