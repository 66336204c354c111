# Between them, these objects set each field that is read from protobuf.
apiVersion: v1
kind: Node
metadata: {name: node, labels: {zone: a}}
spec:
  unschedulable: true
  taints: [{key: k, value: v, effect: NoSchedule}, {key: soft, effect: PreferNoSchedule}]
status:
  allocatable: {cpu: 1500m, memory: 1Gi, pods: "10"}
---
apiVersion: v1
kind: Pod
metadata:
  name: waiting
  namespace: default
  labels: {applicationId: job, queue: root.a, empty: ""}
  annotations: {yunikorn.apache.org/user.info: '{"user": "zoë"}'}
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: job, uid: owner}]
spec:
  schedulerName: yunikorn
  priorityClassName: system-node-critical
  activeDeadlineSeconds: 60
  terminationGracePeriodSeconds: 0
  hostUsers: false
  nodeSelector: {zone: a}
  imagePullSecrets: [{name: registry}]
  resources: {requests: {cpu: "4"}}
  resourceClaims: [{name: gpu, resourceClaimName: claim}, {name: made, resourceClaimTemplateName: template}]
  tolerations: [{key: k, operator: Equal, value: v, effect: NoSchedule}, {operator: Exists}]
  initContainers: [{name: sidecar, image: i, restartPolicy: Always, resources: {requests: {cpu: 100m}}}]
  containers:
    - name: main
      image: i
      restartPolicy: Never
      restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]
      resources: {requests: {cpu: "1", memory: 1e9}}
      ports: [{containerPort: 1, hostPort: 2, protocol: UDP, hostIP: 127.0.0.1}, {containerPort: 3}]
  topologySpreadConstraints:
    - maxSkew: 2
      minDomains: 3
      topologyKey: zone
      whenUnsatisfiable: DoNotSchedule
      labelSelector: {matchLabels: {applicationId: job}}
      matchLabelKeys: [queue]
      nodeAffinityPolicy: Ignore
      nodeTaintsPolicy: Honor
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: zone, operator: In, values: [a, ""]}]
            matchFields: [{key: metadata.name, operator: NotIn, values: [other]}]
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 5, preference: {matchExpressions: [{key: fast, operator: Exists}]}}
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: zone, labelSelector: {}, namespaces: [a], namespaceSelector: {matchLabels: {team: a}}}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 7, podAffinityTerm: {topologyKey: zone, labelSelector: {matchLabels: {applicationId: job}}}}
  volumes:
    - {name: scratch, emptyDir: {}}
    - {name: claim, persistentVolumeClaim: {claimName: data}}
    - name: ephemeral
      ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}
status:
  nominatedNodeName: node
  conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: no room}]
  resourceClaimStatuses: [{name: made, resourceClaimName: made-1}]
---
apiVersion: v1
kind: Pod
metadata: {name: gated, namespace: default}
spec:
  schedulerName: yunikorn
  schedulingGates: [{name: gate}]
  containers: [{name: main, image: i}]
status: {phase: Pending}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: heavy}
handler: heavy
overhead: {podFixed: {cpu: 250m}}
---
apiVersion: v1
kind: Pod
metadata: {name: terminating, namespace: default}
spec:
  schedulerName: yunikorn
  nodeName: node
  hostNetwork: true
  runtimeClassName: heavy
  initContainers: [{name: sidecar, image: i, restartPolicy: Always}]
  containers: [{name: main, image: i, resources: {requests: {cpu: "1"}}}]
  volumes:
    - {name: gce, gcePersistentDisk: {pdName: gce, readOnly: true}}
    - {name: aws, awsElasticBlockStore: {volumeID: aws}}
    - {name: iscsi, iscsi: {targetPortal: "127.0.0.1", iqn: "iqn.2001-04.com.example:a", lun: 1, readOnly: true}}
    - {name: rbd, rbd: {monitors: [one, two], image: image, pool: pool, readOnly: true}}
    - {name: cinder, cinder: {volumeID: cinder}}
    - {name: azure, azureDisk: {diskName: azure, diskURI: /subscriptions/azure, kind: Managed}}
    - {name: portworx, portworxVolume: {volumeID: portworx}}
status:
  phase: Running
  resize: InProgress
  conditions: [{type: PodScheduled, status: "True", lastTransitionTime: "2027-01-01T00:00:00Z"}]
  initContainerStatuses: [{name: sidecar, allocatedResources: {cpu: 300m}}]
  containerStatuses: [{name: main, allocatedResources: {cpu: "2"}, resources: {requests: {cpu: "3"}}}]
