image: {repository: apache/yunikorn, tag: scheduler-1.9.0}
admissionController:
  image: {repository: apache/yunikorn, tag: admission-1.9.0}
  replicaCount: 1
  hostNetwork: true
