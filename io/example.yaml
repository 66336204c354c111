# A small cluster for `alicorn simulate`: its queues, its nodes, what runs on it, and what is submitted.
apiVersion: v1
kind: ConfigMap
metadata: {name: yunikorn-configs, namespace: yunikorn}
data:
  queues.yaml: |
    partitions:
      - name: default
        placementrules: [{name: provided}]
        queues:
          - name: root
            submitacl: '*'
            queues:
              - name: analytics
                resources:
                  max: {vcore: 6, memory: 24Gi}
              - name: research
                resources:
                  max: {vcore: 8, memory: 96Gi}
              - name: services
---
apiVersion: v1
kind: Node
metadata: {name: worker-1}
status:
  allocatable: {cpu: 8, memory: 32Gi}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
spec:
  taints: [{key: example.com/gpu, effect: NoSchedule}]
status:
  allocatable: {cpu: 8, memory: 64Gi, example.com/gpu: 2}
---
apiVersion: v1
kind: Pod
metadata:
  name: gateway
  labels: {applicationId: gateway, queue: root.services}
spec:
  schedulerName: yunikorn
  nodeName: worker-1
  containers:
    - name: main
      image: example.com/gateway
      resources:
        requests: {cpu: 1, memory: 2Gi}
---
# Five pods of 2 CPUs meet a quota of 6.
apiVersion: batch/v1
kind: Job
metadata: {name: report}
spec:
  parallelism: 5
  template:
    metadata:
      labels: {applicationId: report, queue: root.analytics}
    spec:
      schedulerName: yunikorn
      restartPolicy: Never
      containers:
        - name: main
          image: example.com/report
          resources:
            requests: {cpu: 2, memory: 4Gi}
---
# Three pods want a GPU each, and the cluster has two.
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  parallelism: 3
  template:
    metadata:
      labels: {applicationId: train, queue: root.research}
    spec:
      schedulerName: yunikorn
      restartPolicy: Never
      tolerations: [{key: example.com/gpu, operator: Exists}]
      containers:
        - name: main
          image: example.com/train
          resources:
            requests: {cpu: 1, memory: 16Gi}
            limits: {example.com/gpu: 1}
