from django.urls import path

from shop.views import place_order

urlpatterns = [path("orders/<name>/<int:quantity>", place_order)]
