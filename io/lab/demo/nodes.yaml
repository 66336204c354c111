# Two ordinary nodes, and one with GPUs that is kept for pods that tolerate its taint.
apiVersion: v1
kind: Node
metadata: {name: worker-1}
status:
  capacity: {cpu: "6", memory: 32Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata: {name: worker-2}
status:
  capacity: {cpu: "6", memory: 32Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
spec:
  taints: [{key: example.com/gpu, effect: NoSchedule}]
status:
  capacity: {cpu: "8", memory: 64Gi, pods: "110", example.com/gpu: "2"}
  conditions: [{type: Ready, status: "True"}]
