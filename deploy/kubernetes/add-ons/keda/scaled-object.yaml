apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: shop-executor
spec:
  scaleTargetRef:
    name: shop-executor
  minReplicaCount: 0
  maxReplicaCount: 20
  pollingInterval: 10
  cooldownPeriod: 300
  # Jobs must still run while Prometheus is away.
  fallback: {failureThreshold: 3, replicas: 2}
  # Every overview-api reports the same gauges, hence `max`. The trigger that asks for more servers wins.
  triggers:
    - name: slots
      type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        # No series means that nobody knows the backlog, not that there is none.
        ignoreNullValues: "false"
        # The executor's --slots.
        threshold: "8"
        query: |
          sum(max by (type) (
            jobyard_ready_slots{namespace="jobyard", app="shop"}
            + jobyard_running_slots{namespace="jobyard", app="shop"}
          ))
    # Pollers take no slots, but need one server however many they are.
    - name: pollers
      type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        ignoreNullValues: "false"
        threshold: "1"
        query: |
          max(
            jobyard_ready_jobs{namespace="jobyard", app="shop"}
            + jobyard_running_jobs{namespace="jobyard", app="shop"}
          ) > bool 0
