# No container really runs. The lab's kubelet ends a pod after `alicorn-lab/run-seconds`, and
# leaves one without that annotation running.

# Nine pods of 2 CPUs pass through a quota of 6, three at a time.
apiVersion: batch/v1
kind: Job
metadata: {name: report, namespace: default}
spec:
  completions: 9
  parallelism: 9
  template:
    metadata:
      labels: {applicationId: report, queue: root.analytics}
      annotations: {alicorn-lab/run-seconds: "2"}
    spec:
      schedulerName: yunikorn
      restartPolicy: Never
      containers:
        - name: main
          image: example.com/report
          resources:
            requests: {cpu: "2", memory: 4Gi}
---
# Three pods of 3 CPUs meet a quota of 8: one waits, although the nodes have room.
apiVersion: batch/v1
kind: Job
metadata: {name: simulate, namespace: default}
spec:
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: {applicationId: simulate, queue: root.research}
    spec:
      schedulerName: yunikorn
      restartPolicy: Never
      containers:
        - name: main
          image: example.com/simulate
          resources:
            requests: {cpu: "3", memory: 8Gi}
---
# Three pods want a GPU each, and the cluster has two: one waits, although the quota has room.
apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: default}
spec:
  completions: 3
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
            requests: {cpu: 500m, memory: 16Gi}
            limits: {example.com/gpu: "1"}
