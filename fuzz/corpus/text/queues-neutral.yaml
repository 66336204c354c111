---
checksum: 0
partitions:
- name: default
  limits: []
  preemption: {enabled: false, quotapreemptionenabled: false}
  usergroupresolver: {type: ""}
  queues:
  - &base
    name: a
    maxapplications: 0
    submitacl: |
      *
    properties: {application.sort.policy: fifo}
    childtemplate: {resources: {guaranteed: {vcore: 0}}}
  - <<: *base
    name: b
