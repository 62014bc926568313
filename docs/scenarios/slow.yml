description: A healthy API that takes 4 s.
traffic: {rate: 20/s, timeout: 30s}
service: {workers: 200, latency: 4s}
