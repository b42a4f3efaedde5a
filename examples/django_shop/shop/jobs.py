"""A job runs at least once, so each handler is safe to repeat."""

from decimal import Decimal

from django.utils import timezone

from jobyard import App, Context
from jobyard.django import DatabaseConnections
from shop.models import Invoice, Order

app = App("webshop", middleware=[DatabaseConnections])


@app.job
def write_invoice(ctx: Context, order_id: int) -> Decimal:
    order = Order.objects.select_related("product").get(id=order_id)
    total = order.product.price * order.quantity
    invoice, _ = Invoice.objects.get_or_create(order=order, defaults={"total": total})
    return invoice.total


@app.job
async def ship(ctx: Context, order_id: int) -> None:
    await Order.objects.filter(id=order_id, shipped_at=None).aupdate(shipped_at=timezone.now())
