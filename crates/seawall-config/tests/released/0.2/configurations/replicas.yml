seawall.pipelines:
  catalogue:
    balancer:
      enabled: true
      endpoints:
        - https://one.shop.example/v1 weight=2
        - https://two.shop.example:8443/v1
        - https://standby.example tier=1 provider=other
      by-latency: false
      ramp: 30s
      max-ejection: 1m
    http: {dns-refresh: 5s, health-check: /health, health-interval: 1s}
