"""Nothing here knows of Jobyard: the setting TASKS chooses it."""

from django.core.mail import send_mail
from django.tasks import task

from shop.models import Order


@task(priority=10)
def send_confirmation(order_id: int) -> str:
    order = Order.objects.get(id=order_id)
    subject = f"Order {order.id}: {order.quantity} of {order.product_id}"
    send_mail(subject, "Thank you.", "shop@example.com", ["customer@example.com"])
    return subject
