seawall:
  store: {url: "redis://sentinel.example:26379", sentinel-primary: shop}
  pipelines:
    llm:
      rate-limiter:
        limits: [60/1m, 10000 tokens/1m burst 4000, 1000 requests per 1d]
      pacer: {max-wait-duration: 5s, shared: true}
      http: {unprocessed-statuses: [429, 529]}
    legacy:
      rate-limiter: {limit-for-period: 10, borrowing: true}
      pacer: {enabled: true, max-wait: 2s}
  keyed:
    llm: {when-full: displace}
