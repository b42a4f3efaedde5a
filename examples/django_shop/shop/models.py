from django.db import models


class Product(models.Model):
    name = models.TextField(primary_key=True)
    price = models.DecimalField(max_digits=10, decimal_places=2)
    stock = models.PositiveIntegerField()


class Order(models.Model):
    product = models.ForeignKey(Product, on_delete=models.PROTECT)
    quantity = models.PositiveIntegerField()
    shipped_at = models.DateTimeField(null=True)


class Invoice(models.Model):
    order = models.OneToOneField(Order, on_delete=models.PROTECT)
    total = models.DecimalField(max_digits=14, decimal_places=2)
