"""What the web process and the executor share: the models, and a stub for each job type."""

from datetime import date
from decimal import Decimal

from pydantic import BaseModel, Field

from jobyard import App, Context

app = App("quotes")


class Parcel(BaseModel):
    kilograms: Decimal = Field(gt=0, le=30)


class Shipment(BaseModel):
    country: str = Field(pattern="^[A-Z]{2}$")
    parcels: list[Parcel] = Field(min_length=1)
    pickup: date


class Quote(BaseModel):
    price: Decimal
    delivery: date


@app.job(stub=True, attempts=3, timeout="1m")
def quote_shipment(ctx: Context, shipment: Shipment) -> Quote:
    raise NotImplementedError
