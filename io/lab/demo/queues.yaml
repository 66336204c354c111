# Two teams share the cluster. A pod names its queue in the label `queue`.
partitions:
  - name: default
    placementrules:
      - name: provided
    queues:
      - name: root
        submitacl: '*'
        queues:
          - name: analytics
            resources:
              max: {vcore: 6, memory: 24Gi}
          - name: research
            resources:
              max: {vcore: 8, memory: 256Gi}
