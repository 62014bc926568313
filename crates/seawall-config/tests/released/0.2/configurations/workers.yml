seawall:
  store.url: redis://127.0.0.1:1
  pipelines:
    reconnect:
      retry: {max-attempts: unlimited, reset-after: 30s}
  caches:
    prices: {time-to-live: 1m, refresh-after: 45s, shared: true}
