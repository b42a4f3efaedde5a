apiVersion: v2
name: jobyard
description: Background jobs and recurring tasks, on PostgreSQL and NATS
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
