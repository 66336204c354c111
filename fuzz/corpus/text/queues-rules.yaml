partitions:
- placementrules:
  - {name: provided, create: true, filter: {type: allow, users: [], groups: []}}
  - {name: tag, value: namespace, create: true, parent: {}}
  nodesortpolicy: {type: binpacking, resourceweights: {vcore: 4.0, memory: 0.5}}
  queues: [{name: root, submitacl: '*'}]
