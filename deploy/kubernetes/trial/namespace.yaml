apiVersion: v1
kind: Namespace
metadata:
  name: jobyard
  labels:
    pod-security.kubernetes.io/enforce: restricted
