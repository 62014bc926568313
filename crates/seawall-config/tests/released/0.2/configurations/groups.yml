seawall:
  groups:
    database:
      bulkhead: {max-concurrent-calls: 12}
  pipelines:
    reads: {groups: [database]}
    writes: {groups: database}
