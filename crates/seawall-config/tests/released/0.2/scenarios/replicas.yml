replicas:
  - {workers: 2}
  - {workers: 4, latency: 30ms}
faults:
  - {from: 10s, until: 20s, replica: 2, down: true}
