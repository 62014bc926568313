traffic: {rate: 50/s, patience: 2s, usage: {tokens: 500}}
service:
  latency: {p50: 20ms, p99: 300ms}
  failure-latency: 1ms
  hang-rate: 2%
  max-queue: 40
  refusal-cost: 3ms
  stream-rate: 10%
  stream-duration: 30s
faults:
  - from: 10s
    latency: {p50: 50ms, p99: 1s}
    failure-latency: 2ms
    hang-rate: 100%
    max-queue: 0
    refusal-cost: 5ms
    stream-rate: 50%
    stream-duration: 5s
