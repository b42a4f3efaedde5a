"""The dashboard. Its pages read through the API's handlers, and its buttons call the API."""
