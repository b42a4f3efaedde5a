"""Durable subscriptions to Jobyard's events."""

from jobyard.subscription.iterator import Subscription, subscribe
from jobyard.subscription.reader import Expired

__all__ = ["Expired", "Subscription", "subscribe"]
