# Prometheus rules for Alicorn. With several clusters in one Prometheus, add `by (cluster)` to each `max`.
groups:
  - name: alicorn
    rules:
      - alert: AlicornHasNoLeader
        expr: max(alicorn_leader) < 1 or absent(alicorn_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of Alicorn may schedule pods.
          description: Each replica's /readyz says why. One that gives way to a YuniKorn scheduler pod names it.
      - alert: AlicornRejectedItsConfiguration
        expr: max(alicorn_configuration_rejected) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Alicorn has refused an edit of its ConfigMaps.
          description: The previous configuration is in force, but no replica can start. An Event on the ConfigMap has the cause.
      - alert: AlicornPodWaitsTooLong
        expr: max(alicorn_oldest_waiting_pod_age_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A pod has waited for a node for more than an hour.
          description: Its PodScheduled condition says why, and so does `alicorn explain NS/POD`.
