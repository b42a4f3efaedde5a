from django.db import connection, transaction
from django.db.models import F
from django.http import Http404, HttpRequest, JsonResponse
from django.shortcuts import get_object_or_404
from django.tasks import TaskResultStatus
from django.tasks.exceptions import TaskResultDoesNotExist, TaskResultMismatch
from django.views.decorators.http import require_POST

from shop.jobs import ship, write_invoice
from shop.models import Order, Product
from shop.tasks import send_confirmation


@require_POST
@transaction.atomic
def place_order(request: HttpRequest, name: str, quantity: int) -> JsonResponse:
    """The order and its jobs are stored together, or not at all."""
    order = Order.objects.create(product=get_object_or_404(Product, name=name), quantity=quantity)
    invoice = write_invoice.options(conn=connection).enqueue_sync(order.id)
    shipment = ship.options(conn=connection, depends_on=[invoice]).enqueue_sync(order.id)
    confirmation = send_confirmation.enqueue(order.id)
    if not Product.objects.filter(name=name, stock__gte=quantity).update(stock=F("stock") - quantity):
        transaction.set_rollback(True)
        return JsonResponse({"error": "out of stock"}, status=409)
    return JsonResponse(
        {"order": order.id, "jobs": [invoice.id, shipment.id], "confirmation": confirmation.id}, status=201
    )


def show_confirmation(request: HttpRequest, result_id: str) -> JsonResponse:
    try:
        result = send_confirmation.get_result(result_id)
    except (TaskResultDoesNotExist, TaskResultMismatch):
        raise Http404 from None
    subject = result.return_value if result.status == TaskResultStatus.SUCCESSFUL else None
    return JsonResponse({"status": result.status, "subject": subject})
