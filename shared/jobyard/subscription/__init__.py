"""Durable subscriptions to Jobyard's events."""

from jobyard.subscription.bookmark import Expired
from jobyard.subscription.iterator import Subscription, subscribe

__all__ = ["Expired", "Subscription", "subscribe"]
