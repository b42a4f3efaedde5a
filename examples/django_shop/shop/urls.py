from django.urls import path

from shop.views import place_order, show_confirmation

urlpatterns = [
    path("orders/<name>/<int:quantity>", place_order),
    path("confirmations/<result_id>", show_confirmation),
]
