"""Durable background jobs and recurring tasks."""
