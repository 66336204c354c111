partitions:
  - name: default
    queues:
      - name: root
        submitacl: "*"
        queues:
          - name: a
            parent: true
            adminacl: nobody,u g
            resources:
              max: &small {vcore: 1500m, memory: 2Gi}
            queues:
              - {name: b, resources: {max: *small}}
          - name: C # A comment.
